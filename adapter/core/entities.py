"""Entities: the content of one message, which an emitter fills in and an encoder renders."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from adapter.core.catalogue import Answer, Channel
from adapter.core.model import DeviceKind, Event, Value, Wave
from adapter.core.units import Mdc, Unit

Location = tuple[tuple[str, ...], ...]
"""PV1-3 as components of subcomponents. It is empty unless ADT gave any subcomponents."""
_KEY_SEPARATOR = "^^^"


class Patient(Struct, frozen=True, omit_defaults=True):
    """A patient during one stay. It is stored as JSON, so a new field needs a default."""

    id: str
    authority: str = ""
    """Who assigned `id`, if the source said."""
    id_type: str = "MR"
    other_ids: tuple[tuple[str, str, str], ...] = ()
    """Further PID-3 repeats, each as id, authority and type."""
    family: str = ""
    given: str = ""
    middle: str = ""
    birth_date: str = ""
    """As HL7 spells it: YYYY, YYYYMM or YYYYMMDD."""
    sex: str = ""
    visit: str = ""
    account: str = ""
    patient_class: str = ""
    location: Location = ()
    shares_id: bool = False
    """Another patient had this number first, under another authority."""

    @property
    def key(self) -> str:
        """What tells this patient from all others."""
        return f"{self.id}{_KEY_SEPARATOR}{self.authority}" if self.shares_id else self.id

    def with_key(self, key: str) -> Self:
        """The same details under another patient's key, as after a merge."""
        if key == self.key:
            return self
        number, shares_id, authority = key.partition(_KEY_SEPARATOR)
        return replace(self, id=number, authority=authority or self.authority, shares_id=bool(shares_id))


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    serial: str = ""
    model: str = ""
    kind: DeviceKind = "monitor"
    eui64: str = ""


@dataclass(frozen=True, slots=True)
class SiteCode:
    """A hospital's own code for a channel, such as a flowsheet row."""

    code: str
    text: str = ""
    system: str = ""
    unit_text: str = ""
    """The site's own spelling of the unit."""


@dataclass(slots=True)  # a frozen one takes five times as long to make
class Observation:
    """A value as it is to be sent: a number is already in `unit` and rounded, and text has no use for `unit`."""

    channel: Channel
    value: Value
    unit: Unit
    site_code: SiteCode | None = None
    decimals: int | None = None
    """Set where the site asks for exactly so many."""
    device: Device | None = None
    """The device that gave it, in a message that holds the values of several."""

    @property
    def answer(self) -> Answer | None:
        """The value's label and code, if its channel is coded."""
        return self.channel.find_answer(self.value) if isinstance(self.value, str) else None

    @property
    def number(self) -> str:
        """A numeric value as a plain decimal, with no exponent and no negative zero."""
        if self.decimals is not None:
            return f"{self.value:z.{self.decimals}f}"
        if isinstance(self.value, float) and self.value.is_integer():  # most are, and this takes half the time
            return str(int(self.value))
        return f"{self.value:z.6f}".rstrip("0").removesuffix(".")


@dataclass(frozen=True, slots=True)
class Entity:
    external_id: str
    device: Device
    bed: str
    patient: Patient | None
    time_ms: int
    observations: tuple[Observation, ...]
    operator: str = field(default="", kw_only=True)
    """The id of the person who took the measurement, if the device gave it."""


@dataclass(frozen=True, slots=True)
class Vitals(Entity):
    """One device's readings at one time."""


@dataclass(frozen=True, slots=True)
class Alert(Entity):
    """An event as it is sent: one phase of an episode; `observations` are the values at that moment."""

    event: Event
    code: Mdc | None
    source: Channel | None


@dataclass(frozen=True, slots=True)
class Strip(Alert):
    """The waveforms that led up to an event. It is a message of its own, sent after the event's `Alert`."""

    waves: tuple[tuple[Channel, Wave], ...]
