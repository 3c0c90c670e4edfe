"""Keeps the samples of one interval, and picks the first, the last or the median of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import iadd
from typing import Any

from adapter.delivery.settings import Pick

Row = tuple[Any, ...]
"""One sample's values for some channels, and then its time."""


@dataclass(slots=True)
class FrameTable:
    """The frames of one device that had the same channels."""

    channels: tuple[str, ...]
    times: list[int] = field(default_factory=list)
    cells: list[Any] = field(default_factory=list)
    """The values, frame after frame. One flat list costs less than a tuple for each frame."""

    def column(self, channel: str) -> list[Any]:
        """A channel's value in each frame; None throughout if these frames lack it."""
        if channel not in self.channels:
            return [None] * len(self.times)
        return self.cells[self.channels.index(channel) :: len(self.channels)]

    def between(self, since_ms: int, until_ms: int) -> "FrameTable":
        if since_ms <= min(self.times) and max(self.times) < until_ms:
            return self
        return self._of_frames([index for index, it in enumerate(self.times) if since_ms <= it < until_ms])

    def halved(self) -> "FrameTable":
        """The table with only every second frame."""
        return self._of_frames(range(0, len(self.times), 2))

    def _of_frames(self, indices: Sequence[int]) -> "FrameTable":
        width = len(self.channels)
        cells = [cell for index in indices for cell in self.cells[index * width : (index + 1) * width]]
        return FrameTable(self.channels, [self.times[index] for index in indices], cells)


def choose(tables: Sequence[FrameTable], channels: tuple[str, ...], pick: Pick) -> Row | None:
    """Pick one sample of a channel, or of a pressure's three. None if no sample has a valid value."""
    tables = [table for table in tables if not set(channels).isdisjoint(table.channels)]
    times, columns = times_of(tables), [_joined(table.column(name) for table in tables) for name in channels]
    samples = _most_complete(columns)
    mean_first = (*columns[2:], *columns[:2])  # a pressure's median goes by its mean, else its systolic
    deciding = next((it for it in mean_first if samples and it[samples[0]] is not None), None)
    if deciding is None:
        return None
    if not all(deciding):  # comparing each number with None is slow
        samples = [index for index in samples if deciding[index] is not None]
    if pick == "median":
        chosen = sorted(samples, key=deciding.__getitem__)[(len(samples) - 1) // 2]
    else:
        chosen = (min if pick == "first" else max)(samples, key=times.__getitem__)
    return *(column[chosen] for column in columns), times[chosen]


def times_of(tables: Iterable[FrameTable]) -> list[int]:
    return _joined(table.times for table in tables)


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


def _most_complete(columns: list[list[Any]]) -> Sequence[int]:
    """The positions of the samples that lack the fewest of these columns' values."""
    count = len(columns[0])
    with_gaps = [it for it in columns if not all(it) and 0 < it.count(None) < count]
    if not with_gaps:
        return range(count)
    gaps = [values.count(None) for values in zip(*with_gaps, strict=True)]
    fewest = min(gaps)
    return [index for index in range(count) if gaps[index] == fewest]
