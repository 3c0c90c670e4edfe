"""Remembers a patient's recent values, and gives the value of each part of a score at a time."""

from collections import deque
from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import median_low
from typing import NamedTuple

from adapter.core.model import Value
from adapter.core.times import MINUTE
from adapter.rules.saved import Measurement
from adapter.rules.scores.score import Score
from adapter.rules.timeline import JITTER_MS

MEDIAN_MS = MINUTE
SPOT_CHECK_MS = 5 * MINUTE
"""How long a spot check may take, and so how long its pulse, SpO2 and breath rate count."""
_MOST_ROWS = 1000

_Values = Mapping[str, Value | None]
_Row = tuple[int, _Values]


class PartValue(NamedTuple):
    channel: str
    time_ms: int
    value: Value


class PartValues:
    """The recent values of a score's parts. Times are on the timeline of the patient's devices."""

    def __init__(self, score: Score) -> None:
        self._score = score
        self.latest: dict[str, Measurement] = {}
        """By channel: values that last, and single measurements."""
        self._rows: deque[_Row] = deque(maxlen=_MOST_ROWS)
        """The recent frames' continuous values. They are sorted by channel only when a score is due."""

    def add(self, values: _Values, time_ms: int, lasting: Sequence[str], single: frozenset[str]) -> None:
        """Take a frame's values. Those in `lasting` last, and those in `single` are measurements of their own."""
        for channel in single.union(lasting) if single else lasting:
            known, value = self.latest.get(channel), values[channel]
            if known and known.time_ms > time_ms:
                continue
            if value is not None:
                self.latest[channel] = Measurement(time_ms, value, channel in single)
            elif known and not known.is_single:  # its probe has come off
                del self.latest[channel]
        self._rows.append((time_ms, {name: values[name] for name in values.keys() - single} if single else values))

    def at(self, time_ms: int, lasting_ms: int, own: Mapping[str, Value]) -> dict[str, PartValue]:
        """The value of each part that is not missing or stale. Those of `own`, by channel, come first."""
        parts = {}
        since_ms, until_ms = time_ms - MEDIAN_MS, time_ms + JITTER_MS
        rows = [row for row in self._rows if since_ms <= row[0] <= until_ms]
        in_rows = set[str]().union(*map(itemgetter(1), rows)) - self._score.lasting
        # The margin keeps the previous report of a monitor that speaks once a minute out of the median.
        newer = [values for at_ms, values in rows if at_ms > since_ms + JITTER_MS]
        for part, channels in self._score.sources.items():
            found = [PartValue(channel, time_ms, own[channel]) for channel in channels if channel in own]
            for channel in () if found else channels:
                median = _median(channel, rows, newer) if channel in in_rows else None
                if value := median or self._latest_value(channel, time_ms, lasting_ms):
                    found.append(value)
            if found:
                newest_ms = max(each.time_ms for each in found)
                parts[part] = next(each for each in found if each.time_ms > newest_ms - MEDIAN_MS)
        return parts

    def forget_rows_before(self, time_ms: int) -> None:
        while self._rows and self._rows[0][0] < time_ms:
            self._rows.popleft()

    def _latest_value(self, channel: str, time_ms: int, lasting_ms: int) -> PartValue | None:
        known = self.latest.get(channel)
        age_ms = lasting_ms if channel in self._score.lasting else SPOT_CHECK_MS
        if known and time_ms - age_ms <= known.time_ms <= time_ms + JITTER_MS:
            return PartValue(channel, known.time_ms, known.value)
        return None


def _median(channel: str, rows: list[_Row], newer: list[_Values]) -> PartValue | None:
    """The median of a channel in the `newer` rows or, if they lack it, its last value in any of `rows`."""
    for at_ms, last in reversed(rows):
        if (last_value := last.get(channel)) is not None:
            values = [value for row in newer if (value := row.get(channel)) is not None]
            return PartValue(channel, at_ms, float(median_low(values or [last_value])))
    return None
