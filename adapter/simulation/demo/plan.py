"""What the demo plays, how fast, and when the engine fails. Times are offsets into what is played."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError
from adapter.core.model import Value
from adapter.core.times import DAY, MINUTE, SECOND
from adapter.pipeline.intake.clock import BEHIND_LIMIT_MS
from adapter.replay.recording import Recording
from adapter.simulation.patient import DESATURATION_EVERY_MS, synthetic

STORY_S = 45
"""Long enough for a desaturation to start and end at live pace. A shorter run is played faster."""
_DESATURATION_AT_MS = 6 * SECOND
_OUTAGE = 0.58, 0.8  # as shares of the story
_MESSAGES_IN_STORY = 9
_INTERVALS_MS = SECOND, 5 * SECOND, 15 * SECOND, 30 * SECOND, MINUTE
_LONGEST_MS = 365 * DAY

Values = Mapping[str, Value | None]


class Moment(NamedTuple):
    offset_ms: int
    oximeter: Values
    monitor: Values


@dataclass(frozen=True)
class Plan:
    moments: Iterable[Moment]
    length_ms: int
    speed: float
    seconds: float = math.inf
    """The wall time after which it stops, even if the box was too slow to play everything."""
    recording: Recording | None = None

    def __post_init__(self) -> None:
        if self.length_ms > _LONGEST_MS:
            raise UsageError("that would play more than a year; lower --seconds or --speed")
        if 0.9 < self.speed < 1.1 and abs(self._gain_ms) > BEHIND_LIMIT_MS - 10 * SECOND:
            raise UsageError(
                f"--speed {self.speed:g} would stay minutes behind at nearly live pace, which the daemon takes for a"
                " wrong clock; use 1, at most 0.9 or at least 1.1"
            )

    def origin_ms(self, now_ms: int) -> int:
        """The time to give the first moment, so that none is ahead of the clock. An oximeter tells whole seconds."""
        return int((now_ms - max(0, self._gain_ms)) // SECOND * SECOND)

    @property
    def interval_ms(self) -> int:
        """The engine's `min_interval`: a chart's usual minute, or less if an outage would then hold nothing back."""
        return max((ms for ms in _INTERVALS_MS if ms * _MESSAGES_IN_STORY <= self._story_ms), default=SECOND)

    def engine_is_down(self, offset_ms: float) -> bool:
        """Whether the engine is down then. It fails once in the story, and every few minutes of a long run."""
        start, end = (share * self._story_ms for share in _OUTAGE)
        return start <= offset_ms % (DESATURATION_EVERY_MS * self.speed) < end

    @property
    def _story_ms(self) -> float:
        return min(self.length_ms, STORY_S * SECOND * self.speed)

    @property
    def _gain_ms(self) -> float:
        return self.length_ms - self.length_ms / self.speed


def made_up(seconds: float | None, speed: float | None) -> Plan:
    seconds = seconds or STORY_S
    speed = speed or max(1, STORY_S / seconds)
    return Plan(_two_patients(), round(seconds * SECOND * speed), speed, seconds)


def recorded(path: Path, seconds: float | None, speed: float | None) -> Plan:
    """Make the plan for a recording. The whole file is read first, so that a bad one is refused at once."""
    speed, seconds = speed or 1, seconds or math.inf
    try:
        recording = Recording(path, standard_catalogue())
        length_ms = max(row.offset_ms for row in recording)
    except UsageError as error:
        if " --" in str(error):
            raise UsageError(
                f"{error}\nOnly `vitalgate replay` has that option: for the demo, edit the file."
            ) from None
        raise
    moments = (Moment(row.offset_ms, row.values, row.values) for row in recording)
    return Plan(moments, round(min(length_ms, seconds * SECOND * speed)), speed, seconds, recording)


def _two_patients() -> Iterator[Moment]:
    falling, steady = synthetic(7, _DESATURATION_AT_MS), synthetic(8)
    return (Moment(offset_ms, falling(offset_ms), steady(offset_ms)) for offset_ms in count(0, SECOND))
