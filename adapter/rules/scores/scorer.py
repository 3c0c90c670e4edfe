"""Decides when a patient is scored: once for each spot check, and once a minute while a monitor reports.

One set of observations often comes as several frames. So a frame only makes a score due. It is worked out when the set
is complete, when a frame comes that cannot belong to the set, or after a short silence.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from adapter.core.model import Event, Frame, Value
from adapter.core.times import FOREVER, MINUTE
from adapter.rules.saved import SavedScore
from adapter.rules.scores.parts import MEDIAN_MS, SPOT_CHECK_MS, PartValues
from adapter.rules.scores.risk import RiskWatch
from adapter.rules.scores.score import Score
from adapter.rules.timeline import JITTER_MS, NEVER, SampleTime

EVERY_MS = MINUTE


@dataclass(frozen=True, slots=True)
class Scored:
    frame: Frame
    sample: SampleTime
    events: list[Event]
    is_late: bool
    """It is of a stored measurement, and a newer score is known."""


@dataclass(slots=True)
class _DueScore:
    sample: SampleTime
    """The latest of the set. The score gets its time and device."""
    arrived_ms: int
    is_spot_check: bool = False
    values: dict[str, Value] = field(default_factory=dict)
    single: set[str] = field(default_factory=set)


class Scorer:
    """One score of one patient."""

    def __init__(self, score: Score, bed: str, remembered: Event | None, spo2_scale: Callable[[], int]) -> None:
        self.score, self._bed = score, bed
        self._spo2_scale = spo2_scale
        self._risk = RiskWatch(score, bed, remembered)
        self.forget()

    def forget(self) -> None:
        """Forget all values. An open episode stays open."""
        self._parts = PartValues(self.score)
        self._due: _DueScore | None = None
        self._scored = NEVER
        self._previous_ms, self._risk.lower_since_ms = -FOREVER, FOREVER
        self._awaited = frozenset(self.score.part_of)
        """The channels of the parts that the last score lacked."""

    def observe(self, frame: Frame, sample: SampleTime) -> Sequence[Scored]:
        values, once = frame.values, frame.once
        names, coded, lasting = self.score.among(tuple(values))
        if not names:
            return ()
        time_ms, due = sample.time_ms, self._due
        scored = [*self.flush()] if due and not _belongs_to(due, frame, names, time_ms) else []
        single = once and once.intersection(names)
        is_spot_check = bool(single or (coded and self._has_new_answer(values, coded, time_ms)))
        is_due = self._minute_is_over(time_ms) or self._has_awaited_part(values, time_ms)
        self._parts.add(values, time_ms, lasting, single)
        if is_spot_check or is_due or self._due:
            due = self._due = self._due or _DueScore(sample, 0)
            due.sample, due.arrived_ms = max(due.sample, sample, key=lambda it: it.time_ms), frame.stamp.arrived_ms
            due.is_spot_check |= is_spot_check
            due.values |= {name: value for name in names if (value := values[name]) is not None}
            due.single |= frame.once
            if self._is_complete(due):
                scored += self.flush()
        return scored

    def tick(self, now_ms: int) -> Sequence[Scored]:
        return self.flush() if self._due and now_ms - self._due.arrived_ms >= JITTER_MS else ()

    def flush(self) -> Sequence[Scored]:
        """Work out the score that is due, if any."""
        due, self._due = self._due, None
        if not due:
            return ()
        sample, is_whole_check = due.sample, due.is_spot_check and self._is_complete(due)
        own = {channel: value for channel, value in due.values.items() if is_whole_check or channel in due.single}
        risks = self.score.spec.risks
        parts = self._parts.at(sample.time_ms, risks[min(self._risk.risk, len(risks) - 1)].observe_every, own)
        result = self.score.calculate({part: found.value for part, found in parts.items()}, self._spo2_scale())
        values = self.score.values(result) if parts else dict.fromkeys(self.score.values(result))
        oldest_ms = min((sample.charted(found.time_ms) for found in parts.values()), default=FOREVER)
        stamp = replace(sample.stamp, earliest_ms=oldest_ms) if oldest_ms < sample.stamp.time_ms else sample.stamp
        frame = Frame(sample.clock.device, self._bed, stamp, values)
        if due.is_spot_check:
            frame = replace(frame, once=frozenset(frame.valid))
        if sample.time_ms < self._scored.time_ms - EVERY_MS:
            return [Scored(frame, sample, [], is_late=True)]
        self._scored = max(self._scored, sample, key=lambda it: it.time_ms)
        self._awaited = frozenset(channel for channel, part in self.score.part_of.items() if part in result.missing)
        self._parts.forget_rows_before(sample.time_ms - MEDIAN_MS)
        shown = frame.valid | {found.channel: found.value for found in parts.values()}
        events = self._risk.observe(result, shown, sample, due.is_spot_check)
        return [Scored(frame, sample, events, is_late=False)]

    def save(self) -> SavedScore | None:
        if self._scored is NEVER:
            return None
        time_ms, last = self._scored.time_ms, self._risk.last_event
        latest = {channel: replace(it, time_ms=it.time_ms - time_ms) for channel, it in self._parts.latest.items()}
        lower_for_ms = None if self._risk.lower_since_ms == FOREVER else time_ms - self._risk.lower_since_ms
        return SavedScore(self._scored.saved, latest, self._risk.risk, last.time_ms if last else -FOREVER, lower_for_ms)

    def restore(self, saved: SavedScore, scored: SampleTime) -> None:
        self._scored, self._awaited, last = scored, frozenset(), self._risk.last_event
        for channel, known in saved.latest.items():
            if self.score.takes(channel, known.value):
                self._parts.latest[channel] = replace(known, time_ms=scored.time_ms + known.time_ms)
        if last and last.phase != "end" and last.time_ms == saved.last_event_ms:
            self._risk.risk = saved.risk
            if saved.lower_for_ms is not None:
                self._risk.lower_since_ms = scored.time_ms - saved.lower_for_ms

    def _minute_is_over(self, time_ms: int) -> bool:
        """True for the frame nearest to the end of the minute, so that jitter costs a slow monitor no score."""
        interval_ms, left_ms = time_ms - self._previous_ms, self._scored.time_ms + EVERY_MS - time_ms
        if interval_ms > 0:
            self._previous_ms = time_ms
        return left_ms <= 0 or (left_ms <= JITTER_MS and left_ms <= interval_ms // 2)

    def _has_awaited_part(self, values: Mapping[str, Value | None], time_ms: int) -> bool:
        if self._awaited.isdisjoint(values) or time_ms < self._scored.time_ms:
            return False
        return any(values[channel] is not None for channel in self._awaited.intersection(values))

    def _has_new_answer(self, values: Mapping[str, Value | None], coded: Sequence[str], time_ms: int) -> bool:
        """Whether someone has just made an assessment, as opposed to a sender's repeating one in every frame."""
        for channel in coded:
            known, value = self._parts.latest.get(channel), values[channel]
            if value is None or (known and time_ms < known.time_ms):
                continue
            if not known or known.value != value or time_ms - known.time_ms > SPOT_CHECK_MS:
                return True
        return False

    def _is_complete(self, due: _DueScore) -> bool:
        return {self.score.part_of[channel] for channel in due.values} == self.score.sources.keys()


def _belongs_to(due: _DueScore, frame: Frame, names: Sequence[str], time_ms: int) -> bool:
    """Whether a frame, whose channels `names` give parts of the score, is of the set that is due."""
    apart_ms = abs(time_ms - due.sample.time_ms)
    is_more_of_a_spot_check = due.single and frame.once.issuperset(names)
    is_repeat = any(apart_ms or due.values[name] != frame.values[name] for name in due.values.keys() & names)
    return not is_repeat and apart_ms <= (SPOT_CHECK_MS if is_more_of_a_spot_check else JITTER_MS)
