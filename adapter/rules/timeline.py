"""One timeline for the devices of a bed.

Each device has its own steady time: what it stamps, less the known jumps of its clock. The bed's timeline is that of
the device furthest ahead. One that stays behind by a constant amount has a slow clock, and gets an offset; one that
gains is a backlog, and keeps its times. Offsets are added when a time is read and never stored with it, so a new
offset moves a device's past along with it, and no hold or deadline sees a step.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from adapter.core.model import Arrival, Stamp
from adapter.core.times import FOREVER, SECOND
from adapter.rules.saved import SavedTime

JITTER_MS = 2 * SECOND
"""The delay that links and sampling periods may add to an arrival. A smaller offset is left alone."""
CONFIRM_MS = 2 * JITTER_MS
"""How long a device must stay equally far behind. A backlog gains more than the jitter meanwhile."""


@dataclass(slots=True, eq=False)
class SteadyClock:
    """What is known of one device's steady time."""

    device: str
    offset_ms: int = 0
    latest_ms: int = -FOREVER
    lead_ms: int = -FOREVER
    """Steady time less monotonic time at the latest sample."""
    live_lead_ms: int = -FOREVER
    """`lead_ms` at the latest sample that was live, not a backlog."""
    jump_ms: int = 0
    """Charted time less steady time."""
    behind_ms: int = 0
    behind_since_ms: int = 0

    def reached(self, now_ms: int) -> int:
        """The time on the timeline that the device has surely reached at a monotonic time, had it kept sending."""
        return now_ms + self.lead_ms + self.offset_ms - JITTER_MS


class SampleTime(Struct, frozen=True, gc=False):
    """The time of one frame or block."""

    clock: SteadyClock
    steady_ms: int
    stamp: Stamp

    @property
    def time_ms(self) -> int:
        """The sample's time on the bed's timeline."""
        return self.steady_ms + self.clock.offset_ms

    @property
    def saved(self) -> SavedTime:
        return self.clock.device, self.steady_ms + self.clock.jump_ms

    def charted(self, time_ms: int) -> int:
        """A time on the timeline, as this sample's device would chart it."""
        return self.stamp.time_ms + time_ms - self.time_ms


NEVER = SampleTime(SteadyClock(""), -2 * FOREVER, Stamp(0, 0))
"""The time of the latest sample, where there has been none."""


class Timeline:
    """Keeps the clock of each device at a bed, and gives a slow one its offset."""

    __slots__ = ("clocks",)

    def __init__(self) -> None:
        self.clocks: dict[str, SteadyClock] = {}

    def place(self, device: str, stamp: Stamp, *, episodic: bool = False) -> SampleTime:
        """Put a time on the timeline. An episodic measurement may be reported late, so it sets no offset."""
        clock = self.clocks.get(device) or self.clocks.setdefault(device, SteadyClock(device))
        steady_ms = stamp.time_ms - stamp.jump_ms
        lead_ms = steady_ms - stamp.arrived_ms
        if not episodic or lead_ms > clock.lead_ms:
            clock.latest_ms, clock.lead_ms, clock.jump_ms = steady_ms, lead_ms, stamp.jump_ms
            if not stamp.waited:
                clock.live_lead_ms = lead_ms
                if not episodic and len(self.clocks) > 1:
                    self._align(clock, steady_ms)
        return SampleTime(clock, steady_ms, stamp)

    def saved_offsets(self) -> dict[str, int]:
        """The offsets that hold after a restart, when jumps are counted from zero again."""
        offsets = {device: clock.offset_ms - clock.jump_ms for device, clock in self.clocks.items()}
        return {device: offset_ms - min(offsets.values()) for device, offset_ms in offsets.items()}

    def restore(self, offsets_ms: Mapping[str, int], now: Arrival) -> None:
        """Take over the offsets that an earlier run saved.

        Until a device speaks again, its time is taken to be the box's, so that deadlines can pass in silence.
        """
        for device, offset_ms in offsets_ms.items():
            self.clocks[device] = SteadyClock(device, offset_ms, lead_ms=now.wall_ms - now.monotonic_ms - offset_ms)

    def restored(self, saved: SavedTime) -> SampleTime:
        device, time_ms = saved
        clock = self.clocks[device]
        clock.latest_ms = max(clock.latest_ms, time_ms)
        return SampleTime(clock, time_ms, Stamp(time_ms, 0))

    def _align(self, clock: SteadyClock, steady_ms: int) -> None:
        greatest_lead_ms = max(other.live_lead_ms + other.offset_ms for other in self.clocks.values())
        behind_ms = greatest_lead_ms - clock.live_lead_ms - clock.offset_ms
        if min(behind_ms, clock.behind_ms) <= JITTER_MS or abs(behind_ms - clock.behind_ms) > JITTER_MS:
            clock.behind_ms, clock.behind_since_ms = behind_ms, steady_ms
        elif steady_ms - clock.behind_since_ms >= CONFIRM_MS:
            clock.offset_ms += min(behind_ms, clock.behind_ms)
            clock.behind_ms = 0
