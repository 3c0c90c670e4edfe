"""Functions of a channel's recent past, at constant amortised cost for each sample.

A window keeps at most one entry for each of its `BUCKETS` equal parts, however long it is and however fast samples
come. Where several samples share a part, its far edge is right to within that part.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from operator import add, sub

from adapter.core.times import FOREVER, MINUTE

BUCKETS = 300
DECIMALS = 9
"""The decimals that a computed value keeps, so that 37.3 - 36.3 is 1 and not a hair less."""
_SCALE: int = 10**DECIMALS


class Window(ABC):
    """A function of the last `span_ms`. It has a value once samples cover the span; after a gap, make a new one."""

    def __init__(self, span_ms: int) -> None:
        self.span_ms = span_ms
        self.bucket_ms = -(-span_ms // BUCKETS)
        self.value: float | None = None
        self._first_ms: int | None = None
        self._last_ms = 0

    def add(self, time_ms: int, values: Sequence[float]) -> None:
        """Take one value, or waveform samples that end at `time_ms` and last no longer than a bucket."""
        if self._first_ms is None:
            self._first_ms = self._last_ms = time_ms
        self._last_ms = max(time_ms, self._last_ms)
        elapsed_ms = self._last_ms - self._first_ms
        value = self._update(elapsed_ms, values)
        self.value = value if elapsed_ms >= self.span_ms else None

    def _share_bucket(self, earlier_ms: int, later_ms: int) -> bool:
        return earlier_ms // self.bucket_ms == later_ms // self.bucket_ms

    @abstractmethod
    def _update(self, time_ms: int, values: Sequence[float]) -> float | None: ...


class Max(Window):
    def __init__(self, span_ms: int) -> None:
        super().__init__(span_ms)
        self._falling: deque[tuple[int, float]] = deque()

    def _update(self, time_ms: int, values: Sequence[float]) -> float:
        falling, value = self._falling, max(values)
        if falling and self._share_bucket(falling[-1][0], time_ms):
            value = max(value, falling.pop()[1])
        while falling and falling[-1][1] <= value:
            falling.pop()
        falling.append((time_ms, value))
        while falling[0][0] < time_ms - self.span_ms:
            falling.popleft()
        return falling[0][1]


class Min(Max):
    def _update(self, time_ms: int, values: Sequence[float]) -> float:
        return -super()._update(time_ms, (-min(values),))


class Change(Window):
    """The latest value less the earliest."""

    def __init__(self, span_ms: int) -> None:
        super().__init__(span_ms)
        self._firsts: deque[tuple[int, float]] = deque()

    def _update(self, time_ms: int, values: Sequence[float]) -> float | None:
        firsts = self._firsts
        if not firsts or not self._share_bucket(firsts[-1][0], time_ms):
            firsts.append((time_ms, values[0]))
        while firsts[0][0] < time_ms - self.span_ms:
            firsts.popleft()
        return round(values[-1] - firsts[0][1], DECIMALS) if firsts[0][0] < time_ms else None


class _Sums(Window):
    """Running sums, in integers so that months of adding and taking away leave no error."""

    def __init__(self, span_ms: int) -> None:
        super().__init__(span_ms)
        self._buckets: deque[tuple[int, tuple[int, ...]]] = deque()
        self._totals: tuple[int, ...] = ()

    def _sum(self, time_ms: int, terms: tuple[int, ...]) -> tuple[int, ...]:
        buckets = self._buckets
        self._totals = tuple(map(add, self._totals, terms)) or terms
        if buckets and self._share_bucket(buckets[-1][0], time_ms):
            terms = tuple(map(add, buckets.pop()[1], terms))
        buckets.append((time_ms, terms))
        while buckets[0][0] < time_ms - self.span_ms:
            self._totals = tuple(map(sub, self._totals, buckets.popleft()[1]))
        return self._totals


def _scaled(value: float) -> int:
    # Channels without a plausible range can carry numbers whose product would be infinite.
    return round(max(-1e100, min(value, 1e100)) * _SCALE)


class Mean(_Sums):
    def _update(self, time_ms: int, values: Sequence[float]) -> float:
        count, total = self._sum(time_ms, (len(values), _scaled(sum(values))))
        return total / (count * _SCALE)


class Slope(_Sums):
    """The slope of the least-squares line, per minute."""

    def _update(self, time_ms: int, values: Sequence[float]) -> float | None:
        value = _scaled(values[-1])
        n, t, v, tt, tv = self._sum(time_ms, (1, time_ms, value, time_ms * time_ms, time_ms * value))
        spread = n * tt - t * t
        return MINUTE * (n * tv - t * v) / (spread * _SCALE) if spread else None


class Highest:
    """The highest valid value of the last `span_ms`. Unlike `Max`, it needs no full window and outlasts gaps.

    Rules keep it for every patient, so it has few parts, and most samples cost two comparisons.
    """

    __slots__ = ("_part_highest", "_part_until_ms", "entries", "span_ms")
    PARTS = 20

    def __init__(self, span_ms: int) -> None:
        self.span_ms = span_ms
        self.entries: list[tuple[int, float]] = []
        """The end of a part and its highest value, with the values falling."""
        self._part_until_ms, self._part_highest = -FOREVER, 0.0

    def add(self, time_ms: int, value: float) -> None:
        if time_ms >= self._part_until_ms:
            self._part_until_ms = time_ms + self.span_ms // self.PARTS
        elif value <= self._part_highest:
            return
        self._part_highest = value
        kept = [entry for entry in self.entries if entry[1] > value and entry[0] > time_ms - self.span_ms]
        self.entries = [*kept, (self._part_until_ms, value)]

    def read(self, now_ms: int) -> float | None:
        return next((value for until_ms, value in self.entries if until_ms > now_ms - self.span_ms), None)


HIGHEST = "highest"
WINDOWS: dict[str, type[Window]] = {"mean": Mean, "min": Min, "max": Max, "change": Change, "slope": Slope}
WAVEFORM_WINDOWS = ("mean", "min", "max")
