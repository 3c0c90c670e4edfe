"""The evaluation functions that the steps of a rule become."""

from collections.abc import Iterable
from dataclasses import dataclass

from adapter.core.times import FOREVER
from adapter.rules.chain import EvaluationContext, Factory
from adapter.rules.condition import Reads
from adapter.rules.rule import Hold, Stage
from adapter.rules.signals import Signals
from adapter.rules.timeline import NEVER, Sample


class View:
    """One rule's sight of its bed.

    Its time moves only with samples that concern the rule, so a device that stays live does not make the backlog of
    another one too old for the rules that read just that.
    """

    __slots__ = ("elapsed_ms", "front", "sample", "signals")

    def __init__(self, signals: Signals) -> None:
        self.signals = signals
        self.sample = NEVER
        """The one that is being evaluated."""
        self.front = NEVER
        """The one furthest along the timeline."""
        self.elapsed_ms = 0
        """The chain's time. It keeps step with the front's, but neither runs back nor moves with a new offset."""

    def advance(self, sample: Sample) -> int:
        """Returns the present, on the timeline."""
        self.sample = sample
        time_ms, front_ms = sample.time_ms, self.front.time_ms
        if time_ms < front_ms:
            return front_ms
        self.elapsed_ms = time_ms if self.front is NEVER else self.elapsed_ms + time_ms - front_ms
        self.front = sample
        return time_ms

    @property
    def skew_ms(self) -> int:
        """The timeline's time less the chain's."""
        return self.front.time_ms - self.elapsed_ms

    def is_news(self, channels: Iterable[str], sample: Sample) -> bool:
        return any(self.signals[channel].sample is sample for channel in channels)

    def values(self, reads: Reads) -> dict[str, float]:
        now_ms, signals = self.front.time_ms, self.signals
        return {name: value for name in reads.channels if (value := signals[name].numeric(now_ms)) is not None}


@dataclass(frozen=True, slots=True)
class Mark:
    """What a finished step leaves in the chain."""

    onset: Sample
    sample: Sample
    values: dict[str, float]


class Abandoned(Exception):
    """An `unless` has come true."""


class Holding:
    """Follows one hold. Only a new sample of its own channels meets it: silence proves nothing."""

    __slots__ = ("_counted", "_hold", "_readings", "_since_ms", "_true_until_ms", "_view", "onset")

    def __init__(self, hold: Hold, view: View) -> None:
        self._hold, self._view = hold, view
        self.onset = NEVER
        self._since_ms = self._true_until_ms = FOREVER
        self._readings = 0
        self._counted = NEVER, 0
        """The latest reading of the row, and the age up to which another one continues the row."""

    @property
    def idle(self) -> bool:
        return self.onset is NEVER

    def met(self) -> bool:
        view, hold, reads = self._view, self._hold, self._hold.condition.reads
        truth = hold.condition.test(view.signals, view.front.time_ms)
        self._forget_what_is_broken(truth)
        if not truth:
            return False
        self._true_until_ms = self._lapses_ms() - view.skew_ms
        if not (reads.asks_missing or view.is_news(reads.channels, view.sample)):
            return False
        if self.idle:
            self.onset = view.sample
        self._since_ms = min(self._since_ms, view.elapsed_ms)
        if hold.count:
            self._count(view.sample)
        return view.elapsed_ms - self._since_ms >= hold.for_ms and self._readings >= (hold.count or 0)

    def _forget_what_is_broken(self, truth: bool | None) -> None:
        """A failed measurement breaks a stretch of time, but is no reading that would break a row of them."""
        counted, max_age_ms = self._counted
        if truth is False or (self._readings and self._view.sample.time_ms - counted.time_ms > max_age_ms):
            self._readings = 0
        if not truth or self._view.elapsed_ms > self._true_until_ms:
            self._since_ms = FOREVER
            if not self._readings:
                self.onset = NEVER

    def _lapses_ms(self) -> int:
        """The last time at which the condition is still true, if no other sample comes."""
        condition, signals, now_ms = self._hold.condition, self._view.signals, self._view.front.time_ms
        for expires_ms in sorted(signals[channel].expires_ms for channel in condition.reads.channels):
            if expires_ms >= now_ms and not condition.test(signals, expires_ms + 1):
                return expires_ms
        return FOREVER

    def _count(self, sample: Sample) -> None:
        """Beside an episodic channel, the samples of a continuous one do not count. Nor does one time count twice."""
        signals = [self._view.signals[channel] for channel in self._hold.condition.reads.channels]
        for signal in [signal for signal in signals if signal.kind == "episodic"] or signals:
            if signal.sample is sample and signal.value is not None and sample.time_ms != self._counted[0].time_ms:
                self._readings += 1
                self._counted = sample, signal.max_age_ms


class AllHolds:
    """Waits for each hold of a step, in any order. One that was met stays so for the step's `within`."""

    def __init__(self, stage: Stage, view: View) -> None:
        self._memory_ms = stage.within_ms or FOREVER
        self._holdings = [Holding(hold, view) for hold in stage.holds]
        self._met: dict[Holding, tuple[int, Sample]] = {}

    @property
    def idle(self) -> bool:
        return not self._met and all(holding.idle for holding in self._holdings)

    def onset_if_done(self, context: EvaluationContext) -> Sample | None:
        for holding in self._holdings:
            if holding.met():
                self._met[holding] = context.time_ms + self._memory_ms, holding.onset
            elif holding in self._met and self._met[holding][0] < context.time_ms:
                del self._met[holding]
        if len(self._met) < len(self._holdings):
            return None
        return min((onset for _, onset in self._met.values()), key=lambda onset: onset.time_ms)


class PluggedIn:
    """Gives a plug-in's function each new sample of its channels, until it collects something."""

    idle = False

    def __init__(self, factory: Factory, reads: Reads, view: View) -> None:
        self._function, self._reads, self._view = factory(), reads, view

    def onset_if_done(self, context: EvaluationContext) -> Sample | None:
        if not self._view.is_news(self._reads.channels, self._view.sample):
            return None
        own = EvaluationContext(context.time_ms, self._view.values(self._reads))
        try:
            self._function.evaluate(own)
        except SystemExit as error:  # a chain catches only Exception
            raise RuntimeError from error
        return self._view.sample if own.collected else None


class StepState:
    """One step in one pass of the chain."""

    def __init__(self, stage: Stage, view: View) -> None:
        self._stage, self._view = stage, view
        self.goal = PluggedIn(stage.function, stage.reads, view) if stage.function else AllHolds(stage, view)

    def evaluate(self, context: EvaluationContext) -> None:
        view = self._view
        for condition in self._stage.unless:
            if condition.test(view.signals, view.front.time_ms):
                raise Abandoned
        if (onset := self.goal.onset_if_done(context)) is not None:
            context.collect(Mark(onset, view.sample, view.values(self._stage.reads)))
