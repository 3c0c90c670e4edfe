"""This box's clocks. The wall clock may be wrong at boot and may be stepped; the monotonic one shows when."""

import time
from collections.abc import Callable

from adapter.core.model import Arrival
from adapter.core.times import DAY, MINUTE, SECOND

SMALLEST_STEP_MS = 2 * SECOND
PAUSE_MS = 5 * MINUTE
"""How long delivery waits for a clock that starts behind the store's latest time to be set."""
SUSPICION_MS = DAY
"""After this long, a clock that started behind is trusted, and the stored time is taken to have been wrong."""
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # waking from suspension is no step


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def monotonic_ms() -> int:
    return time.clock_gettime_ns(_MONOTONIC) // 1_000_000


class BoxClock:
    """Gives input its arrival time, and notices when the wall clock is stepped or starts behind."""

    def __init__(self, wall: Callable[[], int] = wall_ms, monotonic: Callable[[], int] = monotonic_ms) -> None:
        self.wall_ms = wall
        self.monotonic_ms = monotonic
        self.on_step: Callable[[int], None] = lambda step_ms: None
        self.last_step: tuple[int, int] | None = None
        """The latest step's size, and when it was seen on the monotonic clock."""
        self._offset_ms = wall() - monotonic()
        self._jump_ms = 0
        self._passed_ms = 0  # a time that this box has seen already
        self._passed_since_ms = 0
        self._started_behind = False

    def resume(self, latest_known_ms: int) -> None:
        """Compare the clock with the latest time that an earlier run saw."""
        self._passed_ms, self._passed_since_ms = latest_known_ms, self.monotonic_ms()
        self._started_behind = self.wall_ms() < latest_known_ms - MINUTE

    @property
    def in_doubt(self) -> bool:
        """Whether the clock started behind, and has not been set since."""
        return self._started_behind and self._is_behind(self.wall_ms(), self.monotonic_ms())

    @property
    def pauses_delivery(self) -> bool:
        return self.in_doubt and self.monotonic_ms() - self._passed_since_ms < PAUSE_MS

    @property
    def latest_known_ms(self) -> int:
        return self._passed_ms if self.in_doubt else self.wall_ms()

    def arrival(self, monotonic_ms: int | None = None, waited: bool = False, retained: bool = False) -> Arrival:
        """The arrival of something now, or a moment ago at `monotonic_ms`."""
        before_ms, now_ms, after_ms = self.monotonic_ms(), self.wall_ms(), self.monotonic_ms()
        step_ms = now_ms - after_ms - self._offset_ms
        if after_ms - before_ms <= 1:  # else this thread was paused between the readings
            self._offset_ms += step_ms
            if abs(step_ms) >= SMALLEST_STEP_MS:
                self._stepped(step_ms, now_ms, after_ms)
        at_ms = after_ms if monotonic_ms is None else monotonic_ms
        behind = self._is_behind(now_ms, after_ms)
        in_doubt = behind and self._started_behind
        return Arrival(at_ms + self._offset_ms, at_ms, waited, retained, self._jump_ms, in_doubt, behind)

    def _is_behind(self, now_ms: int, monotonic_ms: int) -> bool:
        return now_ms < self._passed_ms and monotonic_ms - self._passed_since_ms < SUSPICION_MS

    def _stepped(self, step_ms: int, now_ms: int, monotonic_ms: int) -> None:
        self._jump_ms += step_ms
        self._passed_ms, self._passed_since_ms = max(self._passed_ms, now_ms - step_ms), monotonic_ms
        self._started_behind = False
        self.last_step = step_ms, monotonic_ms
        self.on_step(step_ms)
