"""The records that pass from intake to the gate and the rules, and from them into the store."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from adapter.core.ids import digest

Priority = Literal["low", "medium", "high"]
RANK: dict[Priority, int] = {"low": 0, "medium": 1, "high": 2}
"""Orders the priorities."""
Phase = Literal["start", "escalate", "end"]
Value = float | str
"""What a channel holds: a number, or the text or code of a channel that is not numeric."""
DeviceKind = Literal[
    "monitor", "oximeter", "ventilator", "anaesthesia", "thermometer", "cuff", "capnograph", "eeg", "other"
]
PatientFrom = Literal["bed", "reading", "association"]
PatientCheck = Literal["known", "strict", "off"]


class PatientId(Struct, frozen=True, omit_defaults=True):
    """One of a patient's ids, as in a repeat of PID-3."""

    id: str
    authority: str = ""
    id_type: str = ""


class Arrival(Struct, frozen=True, gc=False):
    """When and how some input reached the box."""

    wall_ms: int
    monotonic_ms: int
    waited: bool = False
    """The input waited at the broker, or is a redelivery."""
    retained: bool = False
    jump_ms: int = 0
    """The sum of all steps of the box's clock."""
    in_doubt: bool = False
    """The box's clock is too doubtful to judge a device's clock by."""
    behind: bool = False
    """The box's clock shows a time earlier than one it has already shown."""


class Stamp(Struct, frozen=True, gc=False):
    """When something was measured, and how that is known."""

    time_ms: int
    """The time that is charted."""
    arrived_ms: int
    """Its arrival, on the monotonic clock."""
    by_gateway: bool = False
    """`time_ms` comes from this box's clock."""
    waited: bool = False
    """It is a backlog or a redelivery, so its arrival says nothing about the device's clock."""
    jump_ms: int = 0
    """The sum of all known jumps of the clock behind `time_ms`: `time_ms - jump_ms` runs on steadily across them."""
    device_ms: int | None = None
    """What the device's clock said."""
    behind: bool = False
    """`time_ms` comes from a box clock that shows a time already past, so it cannot say who is in the bed."""
    other_ms: int | None = None
    """The other time that it may have been, if the device gave a local time in the hour that comes twice."""
    earliest_ms: int | None = None
    """For a derived value, when the oldest of its parts was measured."""


class Frame(Struct, frozen=True, gc=False):
    """One device's values at one time, by channel name and in catalogue units. None: marked invalid."""

    device: str
    bed: str
    stamp: Stamp
    values: dict[str, Value | None]
    once: frozenset[str] = frozenset()
    """The channels whose value is one new episodic measurement. Repeats of one never get this far."""
    patient_ids: tuple[PatientId, ...] = ()
    """The ids that the device gave for its patient."""
    operator: str = ""

    @property
    def valid(self) -> dict[str, Value]:
        return {channel: value for channel, value in self.values.items() if value is not None}


class Block(Struct, frozen=True, gc=False):
    """Consecutive samples of a waveform in the catalogue's unit, stamped at its last sample."""

    device: str
    bed: str
    stamp: Stamp
    channel: str
    samples: Sequence[float | None]
    rate_hz: float


class Wave(Struct, frozen=True):
    """A stretch of one waveform, as whole counts. It is stored as JSON, so a new field needs a default."""

    channel: str
    device: str
    start_ms: int
    """The time of the first sample."""
    rate_hz: float
    resolution: float
    """What one count is worth, in the catalogue's unit."""
    counts: Sequence[int | None]
    """Oldest first, each from -32767 to 32767. None is a sample that is missing or invalid."""

    @property
    def end_ms(self) -> int:
        """One sampling period after the last sample."""
        return self.start_ms + round(len(self.counts) * 1000 / self.rate_hz)


class Step(Struct, frozen=True):
    """A completed step of a rule, with the values of the channels that it read."""

    time_ms: int
    values: dict[str, Value]


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One phase of an episode. It is stored as JSON, so a new field needs a default."""

    bed: str
    rule: str
    """The rule's name. A technical event or a device's alarm has `<name>/<what it is about>`."""
    phase: Phase
    time_ms: int
    started_ms: int
    """The time of the episode's `start`."""
    onset_ms: int
    """When the first condition became true."""
    device: str
    """The device whose sample decided it, or that it is about."""
    priority: Priority
    text: str
    technical: bool = False
    code: str | None = None
    """A reference id from `mappings/events.csv`; None for a local code."""
    channel: str | None = None
    """The measurement that it is mainly about."""
    values: dict[str, Value] = {}
    """The rule's channels at `time_ms`."""
    steps: tuple[Step, ...] = ()
    reason: str = ""
    """Why it ended or escalated, if not by its own condition: `patient left`, `time-out`."""
    subject: str = ""
    """The key of what the episode is about, unless that is `bed`."""
    earlier_priority: Priority | None = None
    """The highest priority of the episode's earlier phases, if that is above `priority`."""

    @property
    def subject_key(self) -> str:
        return self.subject or self.bed

    @property
    def alert_id(self) -> str:
        """The id that all phases of one episode share."""
        return digest(self.subject_key, self.rule, self.started_ms)

    @property
    def name(self) -> str:
        return self.rule.partition("/")[0]
