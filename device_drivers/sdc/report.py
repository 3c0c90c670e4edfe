"""A provider's report, as the link hands it over in JSON. Its words are those of BICEPS (IEEE 11073-10207)."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(ge=0, le=1e11)]
"""Since the epoch, by the device's clock."""

_MDC_SYSTEMS = ("", "urn:oid:1.2.840.10004.1.1.1.0.0.1", "urn:iso:std:iso:11073:10101")


class Coded(Struct, frozen=True):
    code: str = ""
    system: str = ""

    @property
    def is_mdc(self) -> bool:
        return self.system in _MDC_SYSTEMS


class Component(Struct, frozen=True):
    handle: str
    type: Coded = Coded()
    activations: tuple[str, ...] = ()
    """Its own activation state, and that of each component above it."""
    operating_mode: str = "Nml"
    """That of its device."""


class Metric(Component, frozen=True):
    unit: Coded = Coded()
    category: str = "Msrmt"
    availability: str = "Cont"
    value: float | str | None = None
    samples: tuple[float, ...] = ()
    sample_period: Annotated[float, Meta(ge=1e-6, le=3600)] | None = None
    """In seconds. Only a waveform has one."""
    validity: str = "NA"
    mode: str = "Real"
    time: Seconds | None = None

    @property
    def is_valid(self) -> bool:
        return self.validity in ("Vld", "Vldated") and set(self.activations) <= {"On"}

    @property
    def is_demo(self) -> bool:
        return self.mode != "Real" or self.operating_mode != "Nml"


class AlertCondition(Component, frozen=True):
    text: str = ""
    kind: str = "Phy"
    priority: str = ""
    sources: tuple[str, ...] = ()


class Identifier(Struct, frozen=True):
    root: str = ""
    extension: str = ""


class PatientContext(Struct, frozen=True):
    ids: tuple[Identifier, ...] = ()
    association: str = "No"
    validated: bool = False
    since: Seconds | None = None


class DeviceIdentity(Struct, frozen=True):
    serial: str | None = None
    model: str | None = None


class Report(Struct, frozen=True):
    loaded: bool = False
    """It lists every metric that the provider holds, and their values may be old."""
    identity: DeviceIdentity | None = None
    patients: tuple[PatientContext, ...] = ()
    metrics: tuple[Metric, ...] = ()
    alerts: tuple[AlertCondition, ...] | None = None
    """All that are present, or None if the report is not about alerts."""
