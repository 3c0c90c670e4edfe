"""One device as the pipeline knows it."""

from dataclasses import dataclass, field
from typing import Protocol

from adapter.core import entities
from adapter.core.model import DeviceKind, PatientId
from adapter.core.times import FOREVER
from adapter.driver import Identity
from adapter.links.settings import Device
from adapter.patients.attribution import FIXED_TO_BED, Evidence
from adapter.pipeline.intake.device import DeviceIntake
from adapter.pipeline.signal_tracker import SignalTracker
from adapter.pipeline.subject import NOT_YET_KNOWN, Occupancy, Subject

MAX_FAULT_CAUSES = 512


class LinkState(Protocol):
    @property
    def problem(self) -> str:
        """Why nothing can arrive; empty while the link works."""

    @property
    def is_waiting(self) -> bool:
        """Whether a backlog may still come, so that silence proves nothing."""

    @property
    def last_bytes_ms(self) -> int | None: ...


@dataclass(eq=False, slots=True)
class DeviceState:
    """All that the pipeline knows of one device. Its times are on the monotonic clock."""

    name: str
    entry: str
    config: Device
    bed: str
    """As configured. A device that follows patients need not have one."""
    subject: Subject
    """What its latest frame was about."""
    link: LinkState
    intake: DeviceIntake
    signals: SignalTracker
    kind: DeviceKind
    silent_after_ms: int
    added_ms: int
    expected_ms: int
    """Silence is counted from here: its last frame, or when its link was last known to be up to date."""
    occupancy: Occupancy = NOT_YET_KNOWN
    """Of its bed, or of itself if it is attached to patients, at the time of its latest frame."""
    stay_number: int = 0
    """It rises whenever `occupancy` becomes another, so that the gates start anew."""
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
    evidence: Evidence = FIXED_TO_BED
    """What its latest frame said about its patient."""
    named_ids: tuple[PatientId, ...] = ()
    """The ids that `evidence` was made from."""
    latest_ms: int = -FOREVER
    """The time of its latest frame, as charted."""
    unassigned_since_ms: int | None = None
    unassigned_until_ms: int = 0
    """The times of the first and the last of the valid readings that it has given since it last had a patient."""
    saved_clock: bytes = b"{}"

    @property
    def description(self) -> entities.Device:
        identity = self.identity
        kind = identity.kind or self.kind
        return entities.Device(self.name, identity.serial or "", identity.model or "", kind, self.config.eui64 or "")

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
