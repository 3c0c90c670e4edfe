"""This box's clocks. The wall clock may be wrong at boot and may be stepped; the monotonic one shows when."""

import time
from collections.abc import Callable

from adapter.intake.clock import Arrival
from adapter.times import MINUTE, SECOND

SMALLEST_STEP_MS = 2 * SECOND
DOUBT_MS = 5 * MINUTE
"""How long a clock that starts behind the store's latest time is given to be set."""


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class BoxClock:
    def __init__(self, wall: Callable[[], int] = wall_ms, monotonic: Callable[[], int] = monotonic_ms) -> None:
        self.wall_ms = wall
        self.monotonic_ms = monotonic
        self.on_step: Callable[[int], None] = lambda step_ms: None
        self.floor_ms = 0
        """A time that has certainly passed: what is measured now is never bound to a patient before it."""
        self.last_step: tuple[int, int] | None = None
        """Its size, and when it was seen on the monotonic clock."""
        self._offset_ms = wall() - monotonic()
        self._jump_ms = 0
        self._doubt_until_ms: int | None = None

    def resume(self, latest_known_ms: int) -> None:
        """Compare the clock with the latest time that an earlier run saw."""
        self.floor_ms = latest_known_ms
        if self.wall_ms() < latest_known_ms - MINUTE:
            self._doubt_until_ms = self.monotonic_ms() + DOUBT_MS

    @property
    def in_doubt(self) -> bool:
        return self._doubt_until_ms is not None and self.monotonic_ms() < self._doubt_until_ms

    def binding_ms(self) -> int:
        """Now, for deciding who is in a bed."""
        return max(self.wall_ms(), self.floor_ms)

    def arrival(self, monotonic_ms: int | None = None, waited: bool = False, retained: bool = False) -> Arrival:
        """The arrival of something now, or a moment ago at `monotonic_ms`."""
        before_ms, now_ms, after_ms = self.monotonic_ms(), self.wall_ms(), self.monotonic_ms()
        step_ms = now_ms - after_ms - self._offset_ms
        if after_ms - before_ms < SMALLEST_STEP_MS / 2:  # else we were paused between the readings
            self._offset_ms += step_ms
            if abs(step_ms) >= SMALLEST_STEP_MS:
                self._stepped(step_ms, now_ms, after_ms)
        at_ms = after_ms if monotonic_ms is None else monotonic_ms
        return Arrival(at_ms + self._offset_ms, at_ms, waited, retained, self._jump_ms, self.in_doubt)

    def _stepped(self, step_ms: int, now_ms: int, monotonic_ms: int) -> None:
        self._jump_ms += step_ms
        self.floor_ms = max(self.floor_ms, now_ms - step_ms)
        self.last_step = step_ms, monotonic_ms
        self._doubt_until_ms = None
        self.on_step(step_ms)
