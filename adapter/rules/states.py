"""The evaluation functions that the steps of a rule become."""

from collections.abc import Sequence
from itertools import zip_longest

from adapter.core.times import FOREVER
from adapter.rules.chain import EvaluationContext, Factory
from adapter.rules.condition import Reads
from adapter.rules.holds import HoldTracker, tracker_for
from adapter.rules.inputs import RuleInputs
from adapter.rules.rule import StepPlan
from adapter.rules.saved import HoldProgress, StepResult


class Abandoned(Exception):
    """An `unless` has come true."""


class AllHolds:
    """Waits for each hold of a step, in any order. One that was met stays so for the step's `within`."""

    def __init__(self, step: StepPlan, inputs: RuleInputs, saved: Sequence[HoldProgress]) -> None:
        self._memory_ms = step.within_ms or FOREVER
        self.trackers = [tracker_for(hold, inputs, progress) for hold, progress in zip_longest(step.holds, saved)]

    @property
    def idle(self) -> bool:
        return all(tracker.idle and not tracker.progress.met for tracker in self.trackers)

    def onset_if_done(self, context: EvaluationContext) -> int | None:
        onsets = []
        for tracker in self.trackers:
            progress = tracker.progress
            if (onset_ms := tracker.onset_if_met()) is not None:
                progress.met = context.time_ms + self._memory_ms, onset_ms
            elif progress.met and progress.met[0] < context.time_ms:
                progress.met = None
            if progress.met:
                onsets.append(progress.met[1])
        return min(onsets) if len(onsets) == len(self.trackers) else None


class PluginStep:
    """Gives a plug-in's function each new sample of its channels, until it collects something."""

    idle = False
    trackers: Sequence[HoldTracker] = ()

    def __init__(self, factory: Factory, reads: Reads, inputs: RuleInputs) -> None:
        self._function, self._reads, self._inputs = factory(), reads, inputs

    def onset_if_done(self, context: EvaluationContext) -> int | None:
        if not self._inputs.updated_by(self._reads.channels, self._inputs.sample):
            return None
        own = EvaluationContext(context.time_ms, self._inputs.values(self._reads))
        try:
            self._function.evaluate(own)
        except SystemExit as error:  # a chain catches only Exception
            raise RuntimeError from error
        return self._inputs.sample_ms if own.collected else None


class StepState:
    """One step in one pass of the chain."""

    def __init__(self, step: StepPlan, inputs: RuleInputs, saved: Sequence[HoldProgress] = ()) -> None:
        self.step, self._inputs = step, inputs
        self.goal = PluginStep(step.function, step.reads, inputs) if step.function else AllHolds(step, inputs, saved)

    def evaluate(self, context: EvaluationContext) -> None:
        inputs = self._inputs
        if any(map(inputs.truth, self.step.unless)):
            raise Abandoned
        if (onset_ms := self.goal.onset_if_done(context)) is not None:
            context.collect(StepResult(onset_ms, inputs.sample_ms, context.time_ms, inputs.values(self.step.reads)))


class FinishedStep:
    """Stands for a step that was met before a restart, so that a new chain can be brought to where the old one was."""

    def __init__(self, result: StepResult) -> None:
        self._result = result

    def evaluate(self, context: EvaluationContext) -> None:
        context.collect(self._result)
