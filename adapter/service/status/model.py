"""The status report's types. Their fields are the keys of `vitalgate status --json`, which are released."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field

from adapter.core.times import SECOND
from adapter.patients.feed_status import FeedStatus

Level = Literal["ok", "partial", "attention"]
NEEDS_ATTENTION = "Needs attention"
"""The headline of a report that has a problem."""
_MOST_NAMED = 3


class Condition(NamedTuple):
    """The state of a device or a destination in a word, and why it is in that state."""

    state: str
    cause: str = ""
    needs_person: bool = False


class DeviceStatus(Struct):
    bed: str
    driver: str
    state: str
    cause: str = ""
    needs_person: bool = False
    last_reading_age_s: float | None = None
    samples: int = 0
    errors: dict[str, int] = {}
    unmapped: dict[str, int] = {}
    unused: list[str] = []
    """The channels that it sends, which no rule reads and which have no vital-signs code."""
    clock_skew_s: float | None = None
    charted_clock: Literal["device", "gateway"] | None = None
    link: str = ""
    missing: list[str] = []
    """The channels that had values, and have no current one."""
    level: Level | Literal["idle"] = "partial"
    """The one judgement of the device, from which the headline and its tile both follow."""


class Discarded(Struct):
    cause: str
    count: int
    first: str = field(name="from")
    last: str = field(name="to")


class DestinationStatus(Struct):
    state: str
    cause: str
    needs_person: bool
    queued: int
    parked: int
    held: int
    delivered: int
    oldest: str | None
    oldest_age_s: float | None
    discarded: int
    discards: list[Discarded]
    last_ack_age_s: float | None = None
    last_error: str | None = None
    last_error_age_s: float | None = None
    acknowledged: int = 0
    rejections: int = 0
    stray_acks: int = 0
    outage_code: str | None = None
    """What it answers, if it is down although it is reached."""
    login_refused: bool = False
    level: Level = "partial"

    @property
    def is_up(self) -> bool:
        return self.state in ("up", "catching up")


class StoreStatus(Struct):
    state: str
    cause: str
    used_bytes: int
    backlog_bytes: int
    budget_bytes: int
    free_bytes: int | None
    time_left_s: float | None


class BrokerStatus(Struct):
    state: str
    cause: str
    errors: dict[str, int]


class OpenEvent(Struct):
    bed: str
    device: str
    text: str
    priority: str
    technical: bool
    alert_id: str
    rule: str
    since: str


class Acknowledged(Struct):
    user: str
    reason: str
    until: str


class ProblemStatus(Struct):
    key: str
    text: str
    since: str | None
    next_step: str
    command: str
    runbook: str
    devices: list[str]
    acknowledged: Acknowledged | None


class Report(Struct, kw_only=True):
    running: bool = False
    ok: bool
    """Whether there is no problem, other than acknowledged ones."""
    flowing: bool
    """Whether a device is live and every destination is up."""
    level: Level
    headline: str
    problems: list[str]
    """The text of each problem that is not acknowledged."""
    problem_details: list[ProblemStatus] = []
    """Every problem, with the acknowledged ones last."""
    notes: list[str] = []
    devices: dict[str, DeviceStatus]
    destinations: dict[str, DestinationStatus]
    store: StoreStatus
    events: list[OpenEvent]
    conflicts: dict[str, str]
    misplaced: int
    brokers: dict[str, BrokerStatus] = {}
    uptime_s: float | None = None
    adt: FeedStatus | None = None
    clock_step_s: float | None = None


def device_at(name: str, bed: str) -> str:
    return f"{name} at {bed}" if bed else name


def first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def seconds(ms: float | None) -> float | None:
    return None if ms is None else round(ms / SECOND, 1)
