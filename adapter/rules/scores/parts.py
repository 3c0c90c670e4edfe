"""Remembers a patient's recent values, and gives the value of each part of a score at a time."""

from collections import deque
from collections.abc import Mapping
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
_MOST_SAMPLES = 300


class PartValue(NamedTuple):
    channel: str
    time_ms: int
    value: Value


class PartValues:
    """Times are on the timeline of the patient's devices."""

    def __init__(self, score: Score) -> None:
        self._score = score
        self.latest: dict[str, Measurement] = {}
        """By channel: values that last, and single measurements."""
        self._streams: dict[str, deque[tuple[int, Value]]] = {}

    def add(self, channel: str, value: Value | None, time_ms: int, is_single: bool) -> None:
        if is_single or channel in self._score.lasting:
            known = self.latest.get(channel)
            if known and known.time_ms > time_ms:
                return
            if value is not None:
                self.latest[channel] = Measurement(time_ms, value, is_single)
            elif known and not known.is_single:  # its probe has come off
                del self.latest[channel]
        elif value is not None:
            if channel not in self._streams:
                self._streams[channel] = deque(maxlen=_MOST_SAMPLES)
            self._streams[channel].append((time_ms, value))

    def at(self, time_ms: int, lasting_ms: int, own: Mapping[str, Value]) -> dict[str, PartValue]:
        """The value of each part that is not missing or stale. Those of `own`, by channel, come first."""
        parts = {}
        for part, channels in self._score.sources.items():
            found = [PartValue(channel, time_ms, own[channel]) for channel in channels if channel in own]
            found = found or [value for channel in channels if (value := self._value(channel, time_ms, lasting_ms))]
            if found:
                newest_ms = max(each.time_ms for each in found)
                parts[part] = next(each for each in found if each.time_ms > newest_ms - MEDIAN_MS)
        return parts

    def forget_streams_before(self, time_ms: int) -> None:
        for stream in self._streams.values():
            while stream and stream[0][0] < time_ms:
                stream.popleft()

    def _value(self, channel: str, time_ms: int, lasting_ms: int) -> PartValue | None:
        until_ms = time_ms + JITTER_MS
        since_ms = time_ms - MEDIAN_MS
        if recent := [item for item in self._streams.get(channel, ()) if since_ms <= item[0] <= until_ms]:
            # The margin keeps the previous report of a monitor that speaks once a minute out of the median.
            newer = [value for at_ms, value in recent if at_ms > since_ms + JITTER_MS] or [recent[-1][1]]
            return PartValue(channel, recent[-1][0], median_low(map(float, newer)))
        known = self.latest.get(channel)
        age_ms = lasting_ms if channel in self._score.lasting else SPOT_CHECK_MS
        if known and time_ms - age_ms <= known.time_ms <= until_ms:
            return PartValue(channel, known.time_ms, known.value)
        return None
