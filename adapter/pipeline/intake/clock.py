"""Dates a device's samples, and judges whether its clock can be believed. `clock_states.py` describes how."""

from datetime import UTC, datetime, tzinfo

import msgspec

from adapter.core.model import Arrival, Stamp
from adapter.core.times import FOREVER, HOUR, MINUTE, SECOND, instants_of, to_datetime, to_ms
from adapter.driver import DeviceTime
from adapter.pipeline.intake.clock_states import FAULTS, TRANSITIONS, Finding, State
from adapter.pipeline.intake.local_time import Choice, choose, choose_past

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


class _Saved(msgspec.Struct, omit_defaults=True):
    """What dates a device's readings across a restart. It is stored as JSON, so a new field needs a default."""

    fault: State | None = None
    skew_ms: int | None = None
    local: Choice | None = None


class DeviceClock:
    def __init__(self, zone: tzinfo = UTC, charted: bool = True, saved: bytes = b"{}") -> None:
        earlier = msgspec.json.decode(saved, type=_Saved)
        self.zone = zone
        self._charted = charted
        self._enter((charted and earlier.fault) or State.TRUSTED)
        self.skew_ms = earlier.skew_ms
        """How far the device's clock is ahead of the box's."""
        self._local = earlier.local
        """The latest time that the device gave without an offset."""
        self.must_be_saved = False
        """It has reached another minute of the hour that comes twice, by which the next local time will be read."""
        self._latest_ms = 0
        self._watching = (0, 0)
        """When the watch on its pace began, on the monotonic clock, and its skew then."""
        self._last: Stamp | None = None
        self._device_jump_ms = 0
        self._gateway_jump_ms = 0

    def dump(self) -> bytes:
        """What a restart must not forget. It changes only during a fault, and around a change of the zone's clocks."""
        if self.fault:
            return msgspec.json.encode(_Saved(self.state, self.skew_ms and round(self.skew_ms, -4)))
        around = [self._local.time_ms + hours * HOUR for hours in (-2, 2)] if self._local else []
        is_near_change = len({to_datetime(time_ms, self.zone).utcoffset() for time_ms in around}) > 1
        return msgspec.json.encode(_Saved(local=self._local if is_near_change else None))

    def instant(self, time: DeviceTime, arrival: Arrival) -> int | None:
        """The time on a frame as an instant; None for a local time that the device's zone skips."""
        if isinstance(time, int):
            return time
        if time.tzinfo:
            return to_ms(time)
        if not (instants := instants_of(time, self.zone)):
            return None
        if len(instants) == 1:
            self._local = Choice(instants[0])
        else:
            # The lag of a backlog is no skew, so only that of a clock known to be wrong counts.
            now_ms = arrival.wall_ms + (0 if self.is_trusted else self.skew_ms or 0)
            pause_ms = arrival.monotonic_ms - self._last.arrived_ms if self._last else FOREVER
            previous, self._local = self._local, choose(instants, now_ms, not arrival.waited, self._local, pause_ms)
            self.must_be_saved |= not previous or previous.time_ms // MINUTE != self._local.time_ms // MINUTE
        return self._local.time_ms

    def past_instant(self, time: DeviceTime, sent_ms: int) -> Choice | None:
        """The time of a single measurement that the device reported at `sent_ms`, by its own clock."""
        if isinstance(time, int) or time.tzinfo:
            return Choice(time if isinstance(time, int) else to_ms(time))
        instants = instants_of(time, self.zone)
        return choose_past(instants, sent_ms) if instants else None

    def watch(self, device_ms: int | None, arrival: Arrival) -> None:
        """Judge the clock by the time on one more frame."""
        if device_ms is None or device_ms < _EARLIEST_MS:
            self._note(Finding.CANNOT_BE, arrival.wall_ms, arrival)
            return
        skew_ms = device_ms - arrival.wall_ms
        if not arrival.waited:
            self.skew_ms = skew_ms
        if arrival.in_doubt or not self._charted:
            self._latest_ms = device_ms
        elif skew_ms > AHEAD_LIMIT_MS:
            self._note(Finding.RUNS_AHEAD, arrival.wall_ms, arrival)
        elif not self.is_trusted:
            self._look_for_recovery(device_ms, skew_ms, arrival)
        else:
            back_ms = self._latest_ms - device_ms
            if back_ms < 0:
                self._latest_ms = device_ms
            if not arrival.waited and (skew_ms < -BEHIND_LIMIT_MS or back_ms > STEP_LIMIT_MS):
                self._watch_pace(back_ms, skew_ms, arrival)
            elif self._is_watched:
                self._note(Finding.IN_STEP, device_ms, arrival)

    def give_up_waiting(self, monotonic_ms: int) -> None:
        """Count the frames that went back in time as late ones, if no more have come to judge by."""
        if monotonic_ms - self._watching[0] > 2 * STEP_PATIENCE_MS:
            self._change_state(Finding.FELL_SILENT)

    def is_fresh(self, device_ms: int, arrival: Arrival) -> bool:
        """Whether a retained message's own time shows that it is current and not yet seen."""
        return device_ms > self._latest_ms and abs(device_ms - arrival.wall_ms) <= RETAINED_FRESH_MS

    def stamp(self, device_ms: int | None, arrival: Arrival) -> Stamp | None:
        """Date a frame. Gives None if there is no time that can be trusted."""
        if device_ms is not None and self.is_trusted:
            other_ms = self._local.other_ms if self._local and self._local.time_ms == device_ms else None
            self._last = self.stamp_past(device_ms, other_ms, arrival)
        elif arrival.waited:
            return None
        else:
            jump_ms = self._gateway_jump_ms + arrival.jump_ms
            self._last = Stamp(arrival.wall_ms, arrival.monotonic_ms, True, False, jump_ms, device_ms, arrival.behind)
        return self._last

    def stamp_past(self, time_ms: int, other_ms: int | None, arrival: Arrival) -> Stamp:
        """Stamp a measurement by a trusted clock, without taking its time for where that clock now stands."""
        return Stamp(
            time_ms, arrival.monotonic_ms, False, arrival.waited, self._device_jump_ms, time_ms, False, other_ms
        )

    def _watch_pace(self, back_ms: int, skew_ms: int, arrival: Arrival) -> None:
        since_ms, first_skew_ms = self._watching
        if not self._is_watched or abs(skew_ms - first_skew_ms) > PACE_TOLERANCE_MS:
            is_catching_up = self._is_watched and skew_ms > first_skew_ms
            self._change_state(
                Finding.WENT_FAR_BACK if back_ms > AHEAD_LIMIT_MS and not is_catching_up else Finding.LAGS
            )
            self._watching = arrival.monotonic_ms, skew_ms
        elif arrival.monotonic_ms - since_ms >= STEP_PATIENCE_MS and back_ms > STEP_LIMIT_MS:
            self._note(Finding.STAYS_BACK, arrival.wall_ms, arrival)
        elif arrival.monotonic_ms - since_ms >= BEHIND_PATIENCE_MS:
            self._note(Finding.STAYS_BEHIND, arrival.wall_ms, arrival)

    def _look_for_recovery(self, device_ms: int, skew_ms: int, arrival: Arrival) -> None:
        # One absurd time on a payload must not cost the backlog behind it its dates.
        if 0 <= device_ms - self._latest_ms <= BEHIND_LIMIT_MS and skew_ms <= AHEAD_LIMIT_MS / 2:
            self._change_state(Finding.CARRIES_ON)
        if abs(skew_ms) <= AHEAD_LIMIT_MS / 2 and not arrival.waited:
            self._note(Finding.AGREES_AGAIN, device_ms, arrival)
        if self.is_trusted:
            self._latest_ms = device_ms

    def _note(self, finding: Finding, time_ms: int, arrival: Arrival) -> None:
        """Change state. If the other clock takes over at `time_ms`, the rules' timeline must not see the difference."""
        was_trusted = self.is_trusted
        self._change_state(finding)
        if self._last and self.is_trusted != was_trusted:
            steady_ms = self._last.time_ms - self._last.jump_ms + arrival.monotonic_ms - self._last.arrived_ms
            if was_trusted:
                self._gateway_jump_ms = time_ms - steady_ms - arrival.jump_ms
            else:
                self._device_jump_ms = time_ms - steady_ms

    def _change_state(self, finding: Finding) -> None:
        sources, target = TRANSITIONS[finding]
        if self._charted and self.state in sources and self.state is not target:
            self._enter(target)

    def _enter(self, state: State) -> None:
        """Set the state, and with it what each frame asks about it."""
        self.state = state
        self.is_trusted = self._charted and state not in FAULTS
        self.fault = state.value if self._charted and not self.is_trusted else ""
        self._is_watched = state is not State.TRUSTED
        self.undecided = state is State.UNDECIDED
