"""Tracks whether a condition has held for long enough, or for enough readings."""

from abc import ABC, abstractmethod

from adapter.core.times import FOREVER
from adapter.rules.inputs import RuleInputs
from adapter.rules.rule import Hold
from adapter.rules.saved import HoldProgress


class HoldTracker(ABC):
    """Follows one hold. Only a new sample of the hold's own channels can meet it."""

    __slots__ = ("_hold", "_inputs", "progress")

    def __init__(self, hold: Hold, inputs: RuleInputs, progress: HoldProgress) -> None:
        self._hold, self._inputs, self.progress = hold, inputs, progress

    @property
    def idle(self) -> bool:
        return self.progress.onset_ms is None

    @abstractmethod
    def onset_if_met(self) -> int | None:
        """Take in the present sample. If the hold is now met, return when its condition began to be true."""

    def _has_new_sample(self) -> bool:
        reads = self._hold.condition.reads
        return reads.asks_missing or self._inputs.updated_by(reads.channels, self._inputs.sample)

    def _lapses_ms(self) -> int:
        """The last time at which the condition is still true, if no other sample comes."""
        inputs, condition = self._inputs, self._hold.condition
        reads = condition.reads
        if len(reads.channels) == 1 and not (reads.asks_missing or reads.windows):  # the usual case
            return inputs.signals[next(iter(reads.channels))].expires_ms - inputs.timeline_offset_ms
        for expires_ms in sorted(inputs.signals[channel].expires_ms for channel in reads.channels):
            if expires_ms >= inputs.newest.time_ms and not condition.test(inputs.signals, expires_ms + 1):
                return expires_ms - inputs.timeline_offset_ms
        return FOREVER


class UnbrokenHold(HoldTracker):
    """A hold with `for` or `count`, which begins again when the condition stops being true."""

    __slots__ = ()

    def onset_if_met(self) -> int | None:
        inputs, hold, progress = self._inputs, self._hold, self.progress
        truth = inputs.truth(hold.condition)
        self._restart_if_interrupted(truth)
        if not truth:
            return None
        progress.true_until_ms = self._lapses_ms()
        if not self._has_new_sample():
            return None
        if progress.onset_ms is None:
            progress.onset_ms = inputs.sample_ms
        progress.since_ms = min(progress.since_ms, inputs.elapsed_ms)
        if hold.count:
            self._count()
        is_met = inputs.elapsed_ms - progress.since_ms >= hold.for_ms and progress.readings >= (hold.count or 0)
        return progress.onset_ms if is_met else None

    def _restart_if_interrupted(self, truth: bool | None) -> None:
        """Restart the duration or the count. A failed measurement restarts the duration only."""
        progress = self.progress
        if truth is False or (progress.readings and self._inputs.sample_ms > progress.next_reading_by_ms):
            progress.readings = 0
        if not truth or self._inputs.elapsed_ms > progress.true_until_ms:
            progress.since_ms = FOREVER
            if not progress.readings:
                progress.onset_ms = None

    def _count(self) -> None:
        """Count a reading, once for each time. If the condition has an episodic channel, only that one counts."""
        inputs, progress, time_ms = self._inputs, self.progress, self._inputs.sample_ms
        signals = [inputs.signals[channel] for channel in self._hold.condition.reads.channels]
        for signal in [signal for signal in signals if signal.kind == "episodic"] or signals:
            if signal.sample is inputs.sample and signal.value is not None and time_ms != progress.counted_ms:
                progress.readings += 1
                progress.counted_ms, progress.next_reading_by_ms = time_ms, time_ms + signal.max_age_ms


class TotalHold(HoldTracker):
    """A hold with `out_of`, which adds up the time for which the condition was true.

    A true sample counts until the next sample. If it grew too old before that came, it adds nothing, so silence never
    fills the hold.
    """

    __slots__ = ()

    def onset_if_met(self) -> int | None:
        progress, now_ms = self.progress, self._inputs.elapsed_ms
        truth, spans = self._inputs.truth(self._hold.condition), progress.spans
        if not (truth or spans):
            return None
        is_new, was_true = self._has_new_sample(), now_ms <= progress.true_until_ms
        if was_true and is_new:
            progress.total_ms += now_ms - spans[-1][1]
            spans[-1] = spans[-1][0], now_ms
        elif truth and is_new:
            spans.append((now_ms, now_ms))
        if is_new or not truth:
            progress.true_until_ms = self._lapses_ms() if truth else -FOREVER
        total_ms = self._total_since(now_ms - (self._hold.out_of_ms or 0))
        progress.onset_ms = spans[0][0] if spans else None
        return progress.onset_ms if truth and is_new and total_ms >= self._hold.for_ms else None

    def _total_since(self, since_ms: int) -> int:
        """Forget the spans that ended before that time, except one that the next sample may still lengthen."""
        progress, spans = self.progress, self.progress.spans
        still_open = 1 if self._inputs.elapsed_ms <= progress.true_until_ms else 0
        while len(spans) > still_open and spans[0][1] < since_ms:
            first_ms, last_ms = spans.pop(0)
            progress.total_ms -= last_ms - first_ms
        return progress.total_ms - max(0, since_ms - spans[0][0]) if spans else 0


def tracker_for(hold: Hold, inputs: RuleInputs, progress: HoldProgress | None = None) -> HoldTracker:
    return (TotalHold if hold.out_of_ms else UnbrokenHold)(hold, inputs, progress or HoldProgress())
