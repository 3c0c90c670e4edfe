"""One device as the pipeline knows it."""

from dataclasses import dataclass, field
from typing import Protocol

from adapter.core.times import FOREVER
from adapter.driver import Identity
from adapter.links.settings import Device
from adapter.pipeline.bed import NOT_YET_KNOWN, Bed, Occupancy
from adapter.pipeline.intake.device import DeviceIntake
from adapter.pipeline.signal_tracker import SignalTracker

MAX_FAULT_CAUSES = 512


class LinkState(Protocol):
    @property
    def problem(self) -> str:
        """Why nothing can arrive; empty while the link works."""

    @property
    def is_waiting(self) -> bool:
        """A backlog may still come, so silence proves nothing."""

    @property
    def last_bytes_ms(self) -> int | None: ...


@dataclass(eq=False, slots=True)
class DeviceState:
    """Its times are on the monotonic clock."""

    name: str
    entry: str
    config: Device
    bed: Bed
    link: LinkState
    intake: DeviceIntake
    signals: SignalTracker
    silent_after_ms: int
    added_ms: int
    expected_ms: int
    """Silence is counted from here: its last frame, or when its link was last known to be up to date."""
    occupancy: Occupancy = NOT_YET_KNOWN
    """The one that its gates' state belongs to."""
    identity: Identity = field(default_factory=Identity)
    heard_ms: int | None = None
    """Its last whole frame."""
    good_ms: int | None = None
    """Its last valid value."""
    fault_ms: int = -FOREVER
    last_fault: str = ""
    note: str = ""
    samples: int = 0
    is_silent: bool | None = None
    """As last announced by an event; None until it is first heard."""
    clock_fault: str | None = None
    is_retired: bool = False

    def count_fault(self, cause: str, now_ms: int) -> None:
        faults = self.intake.faults
        faults[cause if cause in faults or len(faults) < MAX_FAULT_CAUSES else "other"] += 1
        self.last_fault, self.fault_ms = cause, now_ms

    @property
    def wrong_device(self) -> str:
        """Why its readings are refused, if the configuration names a serial number that it has not shown."""
        wanted = self.config.serial_number
        if wanted is None or wanted == self.identity.serial:
            return ""
        return "wrong serial number" if self.identity.serial else "serial number not reported"
