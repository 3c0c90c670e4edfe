"""The evaluation functions that the steps of a rule become."""

from collections.abc import Iterable
from dataclasses import dataclass

from adapter.core.times import FOREVER
from adapter.rules.chain import EvaluationContext, Factory
from adapter.rules.condition import Reads
from adapter.rules.rule import Hold, StepPlan
from adapter.rules.signals import Signals
from adapter.rules.timeline import NEVER, SampleTime


class RuleInputs:
    """The signals that one rule reads at a bed, and the rule's own time.

    That time moves only with samples that concern the rule. So one device's live samples do not make another's
    backlog too old for a rule that reads only the second device.
    """

    __slots__ = ("elapsed_ms", "newest", "sample", "signals")

    def __init__(self, signals: Signals) -> None:
        self.signals = signals
        self.sample = NEVER
        """The sample that is being evaluated."""
        self.newest = NEVER
        """The sample furthest along the timeline."""
        self.elapsed_ms = 0
        """The chain's time. It advances with `newest`, but never runs back or jumps with a device's offset."""

    def advance(self, sample: SampleTime) -> int:
        """Move on to this sample, and return the rule's present time on the timeline."""
        self.sample = sample
        time_ms, newest_ms = sample.time_ms, self.newest.time_ms
        if time_ms < newest_ms:
            return newest_ms
        self.elapsed_ms = time_ms if self.newest is NEVER else self.elapsed_ms + time_ms - newest_ms
        self.newest = sample
        return time_ms

    @property
    def timeline_offset_ms(self) -> int:
        """The timeline's time less the chain's."""
        return self.newest.time_ms - self.elapsed_ms

    def updated_by(self, channels: Iterable[str], sample: SampleTime) -> bool:
        return any(self.signals[channel].sample is sample for channel in channels)

    def values(self, reads: Reads) -> dict[str, float]:
        now_ms, signals = self.newest.time_ms, self.signals
        return {name: value for name in reads.channels if (value := signals[name].numeric(now_ms)) is not None}


@dataclass(frozen=True, slots=True)
class StepResult:
    """A finished step: when its condition began to hold, when it was met, and the values then."""

    onset: SampleTime
    sample: SampleTime
    values: dict[str, float]


class Abandoned(Exception):
    """An `unless` has come true."""


class HoldTracker:
    """Tracks whether a condition has lasted long enough. Only a new sample of its own channels can meet it."""

    __slots__ = ("_counted", "_hold", "_inputs", "_readings", "_since_ms", "_true_until_ms", "onset")

    def __init__(self, hold: Hold, inputs: RuleInputs) -> None:
        self._hold, self._inputs = hold, inputs
        self.onset = NEVER
        self._since_ms = self._true_until_ms = FOREVER
        self._readings = 0
        self._counted = NEVER, 0
        """The latest of the consecutive readings, and how much later the next may come."""

    @property
    def idle(self) -> bool:
        return self.onset is NEVER

    def met(self) -> bool:
        inputs, hold, reads = self._inputs, self._hold, self._hold.condition.reads
        truth = hold.condition.test(inputs.signals, inputs.newest.time_ms)
        self._restart_if_interrupted(truth)
        if not truth:
            return False
        self._true_until_ms = self._lapses_ms() - inputs.timeline_offset_ms
        if not (reads.asks_missing or inputs.updated_by(reads.channels, inputs.sample)):
            return False
        if self.idle:
            self.onset = inputs.sample
        self._since_ms = min(self._since_ms, inputs.elapsed_ms)
        if hold.count:
            self._count(inputs.sample)
        return inputs.elapsed_ms - self._since_ms >= hold.for_ms and self._readings >= (hold.count or 0)

    def _restart_if_interrupted(self, truth: bool | None) -> None:
        """Restart the duration or the count. A failed measurement restarts the duration only."""
        counted, max_age_ms = self._counted
        if truth is False or (self._readings and self._inputs.sample.time_ms - counted.time_ms > max_age_ms):
            self._readings = 0
        if not truth or self._inputs.elapsed_ms > self._true_until_ms:
            self._since_ms = FOREVER
            if not self._readings:
                self.onset = NEVER

    def _lapses_ms(self) -> int:
        """The last time at which the condition is still true, if no other sample comes."""
        condition, signals, now_ms = self._hold.condition, self._inputs.signals, self._inputs.newest.time_ms
        for expires_ms in sorted(signals[channel].expires_ms for channel in condition.reads.channels):
            if expires_ms >= now_ms and not condition.test(signals, expires_ms + 1):
                return expires_ms
        return FOREVER

    def _count(self, sample: SampleTime) -> None:
        """Count a reading, once for each time. If the condition has an episodic channel, only that one counts."""
        signals = [self._inputs.signals[channel] for channel in self._hold.condition.reads.channels]
        for signal in [signal for signal in signals if signal.kind == "episodic"] or signals:
            if signal.sample is sample and signal.value is not None and sample.time_ms != self._counted[0].time_ms:
                self._readings += 1
                self._counted = sample, signal.max_age_ms


class AllHolds:
    """Waits for each hold of a step, in any order. One that was met stays so for the step's `within`."""

    def __init__(self, step: StepPlan, inputs: RuleInputs) -> None:
        self._memory_ms = step.within_ms or FOREVER
        self._trackers = [HoldTracker(hold, inputs) for hold in step.holds]
        self._met: dict[HoldTracker, tuple[int, SampleTime]] = {}

    @property
    def idle(self) -> bool:
        return not self._met and all(tracker.idle for tracker in self._trackers)

    def onset_if_done(self, context: EvaluationContext) -> SampleTime | None:
        for tracker in self._trackers:
            if tracker.met():
                self._met[tracker] = context.time_ms + self._memory_ms, tracker.onset
            elif tracker in self._met and self._met[tracker][0] < context.time_ms:
                del self._met[tracker]
        if len(self._met) < len(self._trackers):
            return None
        return min((onset for _, onset in self._met.values()), key=lambda onset: onset.time_ms)


class PluginStep:
    """Gives a plug-in's function each new sample of its channels, until it collects something."""

    idle = False

    def __init__(self, factory: Factory, reads: Reads, inputs: RuleInputs) -> None:
        self._function, self._reads, self._inputs = factory(), reads, inputs

    def onset_if_done(self, context: EvaluationContext) -> SampleTime | None:
        if not self._inputs.updated_by(self._reads.channels, self._inputs.sample):
            return None
        own = EvaluationContext(context.time_ms, self._inputs.values(self._reads))
        try:
            self._function.evaluate(own)
        except SystemExit as error:  # a chain catches only Exception
            raise RuntimeError from error
        return self._inputs.sample if own.collected else None


class StepState:
    """One step in one pass of the chain."""

    def __init__(self, step: StepPlan, inputs: RuleInputs) -> None:
        self._step, self._inputs = step, inputs
        self.goal = PluginStep(step.function, step.reads, inputs) if step.function else AllHolds(step, inputs)

    def evaluate(self, context: EvaluationContext) -> None:
        inputs = self._inputs
        for condition in self._step.unless:
            if condition.test(inputs.signals, inputs.newest.time_ms):
                raise Abandoned
        if (onset := self.goal.onset_if_done(context)) is not None:
            context.collect(StepResult(onset, inputs.sample, inputs.values(self._step.reads)))
