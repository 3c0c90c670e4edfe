"""What a driver can report.

Notes, causes and alarm texts reach logs and `status`, so they never hold patient data or raw input.

Where one link serves many devices, an output's `device` is its sender's own name, and fills `{device}` in the
configuration. An output's `patient` is whom the device says it is about; the site's `patient_from` and
`patient_check` decide what follows from that.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from adapter.core.model import DeviceKind, PatientId, Priority, Value

DeviceTime = int | datetime
"""Epoch milliseconds, or a datetime. One without an offset is read in the device's configured time zone."""


NamedPatient = str | Sequence[PatientId]
"""A bare id, or all the ids that the device gave, among which the site's `[patients]` settings choose."""


class Readings(Struct, frozen=True):
    """The values of one whole frame."""

    values: Mapping[str, Value | None]
    """By channel name or alias. None: the device has the channel but no valid value now."""
    units: Mapping[str, str] | None = None
    """The unit of each channel that is not in the catalogue's unit. Intake converts or refuses it."""
    time: DeviceTime | None = None
    """What the device's clock showed when it sent the frame."""
    measured: DeviceTime | None = None
    """When this single measurement was taken, by the device's clock. A repeat with the same time is given once."""
    new: bool = False
    """The device marks these values as one new measurement: they are sent once, even if equal to the last."""
    demo: bool = False
    """Demonstration, test or calibration data: it reaches neither chart nor rules."""
    note: str = ""
    """Why values are missing or doubtful, such as `sensor off patient`."""
    device: str | None = None
    patient: NamedPatient | None = None
    """Give it with every frame that names one. A frame without it never inherits the last."""
    operator: str | None = None
    """The id of the person who took the measurement."""
    age_ms: int = 0
    """How long before sending they were measured, for a device that says so and has no clock."""
    spellings: Mapping[str, str] | None = None
    """The numbers that came as text, as they were written. A text or coded channel gets that, so `007` stays `007`."""


class Waveform(Struct, frozen=True):
    """A block of evenly spaced samples. Rules can read it; it is never charted."""

    channel: str
    samples: Sequence[float | None]
    rate_hz: float
    unit: str | None = None
    time: DeviceTime | None = None
    """The time of the last sample."""
    demo: bool = False
    device: str | None = None
    patient: NamedPatient | None = None


class Alarm(Struct, frozen=True):
    """One of the device's own alarms."""

    key: str
    """Tells it from the device's other alarms, and stays the same while it lasts."""
    text: str
    priority: Priority = "medium"
    technical: bool = False
    code: str | None = None
    """A name from `mappings/events.csv`, such as `MDC_EVT_LO`. Without one it goes out under a local code."""
    channel: str | None = None


class Alarms(Struct, frozen=True):
    """Every alarm that is active now. One that is no longer listed has ended."""

    active: Sequence[Alarm]
    time: DeviceTime | None = None
    device: str | None = None
    patient: NamedPatient | None = None


class Identity(Struct, frozen=True):
    """What the device says it is. Give it before the readings that it vouches for."""

    serial: str | None = None
    model: str | None = None
    kind: DeviceKind | None = None
    """Give it if the protocol serves several kinds of device, and this one is not the driver's usual `kind`."""
    device: str | None = None


class Send(Struct, frozen=True):
    """Bytes for the device: one write, or one datagram."""

    data: bytes
    after_store: bool = False
    """An acknowledgement: it waits until all that the driver reported before it is safely on disk."""


class Fault(Struct, frozen=True):
    """Input that was skipped. It is counted under `cause`, a fixed phrase such as `bad checksum`."""

    cause: str
    device: str | None = None


Output = Readings | Waveform | Alarms | Identity | Send | Fault
