"""Which time a device's sample is charted at, and whether the device's clock can be believed."""

from datetime import UTC, datetime, tzinfo

from adapter.core.model import Arrival, Stamp
from adapter.core.times import MINUTE, SECOND, instants_of, to_ms
from adapter.driver import DeviceTime

AHEAD_LIMIT_MS = MINUTE
BEHIND_LIMIT_MS = 2 * MINUTE
BEHIND_PATIENCE_MS = MINUTE
STEP_LIMIT_MS = 2 * SECOND
"""Payloads this little out of order are no step back."""
STEP_PATIENCE_MS = 5 * SECOND
PACE_TOLERANCE_MS = 3 * SECOND
"""While its lag changes by no more than this, a device sends at live pace; a backlog catches up."""
RETAINED_FRESH_MS = 10 * SECOND
_EARLIEST_MS = to_ms(datetime(2000, 1, 1, tzinfo=UTC))

AHEAD = "its clock runs ahead"
BEHIND = "its clock runs behind"
STEPPED_BACK = "its clock stepped back"
IMPOSSIBLE = "its clock shows a time that cannot be"


class DeviceClock:
    def __init__(self, zone: tzinfo = UTC, charted: bool = True) -> None:
        self.zone = zone
        self._charted = charted
        self.fault = ""
        self.skew_ms: int | None = None
        """How far the device's clock is ahead of the box's."""
        self.undecided = False
        """Its time went far back just now, and it is too early to tell late samples from a wrong clock."""
        self._latest_ms = 0
        self._watching: tuple[int, int] | None = None
        self._last: Stamp | None = None
        self._device_jump_ms = 0
        self._gateway_jump_ms = 0

    def instant(self, time: DeviceTime, arrival: Arrival) -> int | None:
        """A device's time as an instant; None for a local time that its zone skips."""
        if isinstance(time, int):
            return time
        if time.tzinfo:
            return to_ms(time)
        expected_ms = (arrival.waited and self._latest_ms) or arrival.wall_ms + (self.skew_ms or 0)
        return min(instants_of(time, self.zone), key=lambda instant: abs(instant - expected_ms), default=None)

    def watch(self, device_ms: int | None, arrival: Arrival) -> None:
        """Judge the clock by the time on one more frame."""
        if device_ms is None or device_ms < _EARLIEST_MS:
            self._set_fault(IMPOSSIBLE, arrival.wall_ms, arrival)
            return
        skew_ms = device_ms - arrival.wall_ms
        if not arrival.waited:
            self.skew_ms = skew_ms
        if arrival.in_doubt or not self._charted:
            self._latest_ms = device_ms
        elif skew_ms > AHEAD_LIMIT_MS:
            self._set_fault(AHEAD, arrival.wall_ms, arrival)
        elif self.fault:
            self._recover(device_ms, skew_ms, arrival)
        elif skew_ms >= -BEHIND_LIMIT_MS and device_ms >= self._latest_ms - STEP_LIMIT_MS:
            self._latest_ms = max(self._latest_ms, device_ms)
            self._watching, self.undecided = None, False
        else:
            self._watch_pace(device_ms, skew_ms, arrival)

    def give_up_waiting(self, monotonic_ms: int) -> None:
        """Without more frames to judge by, those that went back count as late ones."""
        if self._watching and monotonic_ms - self._watching[0] > 2 * STEP_PATIENCE_MS:
            self.undecided = False

    def is_fresh(self, device_ms: int, arrival: Arrival) -> bool:
        """Whether a retained message's own time shows that it is current and not yet seen."""
        return device_ms > self._latest_ms and abs(device_ms - arrival.wall_ms) <= RETAINED_FRESH_MS

    def stamp(self, device_ms: int | None, arrival: Arrival) -> Stamp | None:
        """None if there is no time that can be trusted."""
        if device_ms is not None and self.is_trusted:
            self._last = Stamp(device_ms, arrival.monotonic_ms, False, arrival.waited, self._device_jump_ms, device_ms)
        elif arrival.waited:
            return None
        else:
            jump_ms = self._gateway_jump_ms + arrival.jump_ms
            self._last = Stamp(arrival.wall_ms, arrival.monotonic_ms, True, False, jump_ms, device_ms, arrival.behind)
        return self._last

    def stamp_past(self, measured_ms: int, arrival: Arrival) -> Stamp:
        """For an earlier measurement by a trusted clock: its time is not where the timeline stands."""
        return Stamp(measured_ms, arrival.monotonic_ms, False, arrival.waited, self._device_jump_ms, measured_ms)

    @property
    def is_trusted(self) -> bool:
        return self._charted and not self.fault

    def _watch_pace(self, device_ms: int, skew_ms: int, arrival: Arrival) -> None:
        back_ms = self._latest_ms - device_ms
        self._latest_ms = max(self._latest_ms, device_ms)
        if arrival.waited:
            self._watching, self.undecided = None, False
        elif not self._watching or abs(skew_ms - self._watching[1]) > PACE_TOLERANCE_MS:
            catching_up = self._watching is not None and skew_ms > self._watching[1]
            self.undecided = back_ms > AHEAD_LIMIT_MS and not catching_up
            self._watching = arrival.monotonic_ms, skew_ms
        elif (watched_ms := arrival.monotonic_ms - self._watching[0]) >= STEP_PATIENCE_MS and back_ms > STEP_LIMIT_MS:
            self._set_fault(STEPPED_BACK, arrival.wall_ms, arrival)
        elif watched_ms >= BEHIND_PATIENCE_MS:
            self._set_fault(BEHIND, arrival.wall_ms, arrival)

    def _recover(self, device_ms: int, skew_ms: int, arrival: Arrival) -> None:
        # One absurd time on a payload must not cost the backlog behind it its dates.
        carries_on = self.fault in (AHEAD, IMPOSSIBLE) and 0 <= device_ms - self._latest_ms <= BEHIND_LIMIT_MS
        if carries_on and skew_ms <= AHEAD_LIMIT_MS / 2:
            self._latest_ms, self.fault = device_ms, ""
        elif abs(skew_ms) <= AHEAD_LIMIT_MS / 2 and not arrival.waited:
            self._latest_ms = device_ms
            self._set_fault("", device_ms, arrival)

    def _set_fault(self, fault: str, time_ms: int, arrival: Arrival) -> None:
        if not self._charted:
            return
        if self._last and bool(fault) != bool(self.fault):
            # The other clock takes over: hide the difference from the rules' timeline.
            steady_ms = self._last.time_ms - self._last.jump_ms + arrival.monotonic_ms - self._last.arrived_ms
            if fault:
                self._gateway_jump_ms = time_ms - steady_ms - arrival.jump_ms
            else:
                self._device_jump_ms = time_ms - steady_ms
        self.fault, self._watching, self.undecided = fault, None, False
