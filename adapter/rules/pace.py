"""How often a channel is reported, and so how long its value counts when a rule sets no `max_age`."""

from collections.abc import Sequence
from statistics import median_low

from adapter.core.times import MINUTE, SECOND

SHORTEST_AGE_MS = 10 * SECOND
LONGEST_AGE_MS = 10 * MINUTE
INTERVALS_OF_AGE = 2.5
"""A value outlasts one lost report, with room for jitter, but not two."""
FAST_MS = round(SHORTEST_AGE_MS / INTERVALS_OF_AGE)
"""Any interval up to this one gives the shortest age."""
_KEPT = 5


class Pace:
    """How often a channel is reported.

    It is the median of the last few intervals, so that one outage does not make a fast device look slow.
    """

    __slots__ = ("_unkept_ms", "intervals")

    def __init__(self, intervals: Sequence[int] = ()) -> None:
        self.intervals = tuple(intervals)
        self._unkept_ms = 0

    @property
    def interval_ms(self) -> int:
        """The usual interval; 0 until the channel has been reported twice."""
        return median_low(self.intervals or [0])

    @property
    def is_fast(self) -> bool:
        """Whether further short intervals would change nothing."""
        return len(self.intervals) == _KEPT and max(self.intervals) <= FAST_MS

    def add(self, interval_ms: int) -> None:
        # Messages less than a second apart are one report, as when a slow monitor sends several in a row.
        self._unkept_ms += interval_ms
        if self._unkept_ms >= SECOND:
            self.intervals, self._unkept_ms = (*self.intervals[1 - _KEPT :], self._unkept_ms), 0


def age_for(interval_ms: float) -> int:
    """How long a value counts if it is reported at this interval."""
    return min(max(round(interval_ms * INTERVALS_OF_AGE), SHORTEST_AGE_MS), LONGEST_AGE_MS)
