"""The JSON message, as types. Receivers rely on it: a key may be added, but none may change its meaning."""

from typing import Literal

import msgspec
from msgspec import Struct

from adapter.core.model import DeviceKind, Phase, Priority

SCHEMA: Literal["vitalgate/1"] = "vitalgate/1"


class Identifier(Struct):
    id: str
    authority: str
    type: str


class Patient(Struct, omit_defaults=True):
    """The patient's id, and those details that `patient_details` asks for."""

    id: str
    authority: str
    other_ids: list[Identifier] = []
    family: str = ""
    given: str = ""
    birth_date: str = ""
    sex: str = ""
    visit: str = ""
    account: str = ""


class Device(Struct, omit_defaults=True):
    name: str
    kind: DeviceKind
    serial: str = ""
    model: str = ""
    eui64: str = ""


class Observation(Struct):
    """One value. `unit` is a UCUM code, or null for text and coded values."""

    channel: str
    label: str
    value: int | float | str
    unit: str | None
    setting: bool
    device: str
    codes: dict[Literal["loinc", "mdc", "site"], str]


class Event(Struct):
    """One phase of an episode. All its phases and strips have the same `episode`."""

    episode: str
    rule: str
    phase: Phase
    priority: Priority
    technical: bool
    text: str
    onset: str
    reason: str
    channel: str | None
    mdc: str | None


class Wave(Struct):
    """Samples at a fixed rate. Each is its count times `resolution`, in `unit`; null is a missing one."""

    channel: str
    device: str
    start: str
    rate_hz: float
    resolution: float
    unit: str
    counts: list[int | None]


class Message(Struct, omit_defaults=True):
    """One message. Its `id` is the same on every retry."""

    schema: Literal["vitalgate/1"]
    id: str
    type: Literal["vitals", "event", "strip", "withdrawal"]
    time: str
    built: str
    facility: str
    production: bool
    bed: str
    patient: Patient | None
    device: Device
    text: str
    observations: list[Observation]
    operator: str = ""
    event: Event | None = None
    waves: list[Wave] = []
    withdraws: str = ""


dump = msgspec.json.Encoder().encode
load = msgspec.json.Decoder(Message).decode
