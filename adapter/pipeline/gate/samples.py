"""Keeps the samples of one interval, and picks the first, the last or the median of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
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


def choose(tables: Iterable[FrameTable], channels: tuple[str, ...], pick: Pick) -> Row | None:
    """Pick one sample of a channel, or of a pressure's three. None if no sample has a valid value."""
    rows: list[Row] = []
    for table in tables:
        rows += zip(*map(table.column, channels), table.times, strict=True)
    column = 0
    if len(channels) > 1:
        rows = _most_complete(rows)
        # A pressure's median goes by its mean, else its systolic.
        column = next((index for index in (2, 0, 1) if rows and rows[0][index] is not None), 0)
    if None in map(itemgetter(column), rows):
        rows = [row for row in rows if row[column] is not None]
    if not rows:
        return None
    if pick == "median":
        return sorted(rows, key=itemgetter(column))[(len(rows) - 1) // 2]
    return (min if pick == "first" else max)(rows, key=itemgetter(-1))


def _most_complete(pressures: list[Row]) -> list[Row]:
    gaps = [(systolic is None) + (diastolic is None) + (mean is None) for systolic, diastolic, mean, _ in pressures]
    fewest = min(gaps, default=0)
    return [row for row, count in zip(pressures, gaps, strict=True) if count == fewest]
