"""One rule at one bed: runs its chain, and turns the passes into episodes with one start and one end."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from adapter.core.model import Event, Step
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.rules.chain import ChainedEvaluationFunction, ChainTimeout, EvaluationContext
from adapter.rules.operators import around
from adapter.rules.rule import Announcement, Plan, StepPlan
from adapter.rules.signals import Signals
from adapter.rules.states import Abandoned, HoldTracker, RuleInputs, StepResult, StepState
from adapter.rules.timeline import SampleTime

TIMED_OUT = "time-out"
FAULT_SHOWN_MS = MINUTE
"""A function has recovered once it has not raised for this long."""


def ended(episode: Event, time_ms: int, reason: str = "") -> Event:
    """The event that ends an episode. It is never timed before the last one, even if a clock jumped back."""
    return replace(episode, phase="end", time_ms=max(time_ms, episode.time_ms), values={}, reason=reason)


class RuleRun:
    """One rule at one bed. It has a chain only during a pass, which is one attempt to get through the steps."""

    def __init__(self, plan: Plan, bed: str, signals: Signals, remembered: Event | None) -> None:
        self.plan, self._bed = plan, bed
        self.inputs = RuleInputs(signals)
        self._chain: ChainedEvaluationFunction | None = None
        self._state: StepState | None = None
        self._episode: Event | None = None
        """The latest event of the open episode."""
        self._ending: HoldTracker | None = None
        self._fault = ("", -FOREVER)
        self._stored_until_ms = remembered.time_ms if remembered else -FOREVER
        self._ended_ms = -FOREVER
        if remembered and remembered.phase != "end":
            self._open(remembered)

    @property
    def idle(self) -> bool:
        return self._chain is None and self._episode is None

    @property
    def fault(self) -> str:
        cause, time_ms = self._fault
        return cause if self.inputs.elapsed_ms - time_ms <= FAULT_SHOWN_MS else ""

    @property
    def deadline_ms(self) -> int | None:
        """When the current step times out, on the bed's timeline."""
        deadline_ms = self._chain.deadline_ms if self._chain else None
        return None if deadline_ms is None else deadline_ms + self.inputs.timeline_offset_ms

    @property
    def awaited_channels(self) -> list[str]:
        """The channels that can still finish or abandon the step that the chain is at."""
        step = self.plan.steps[len(self._chain.events) if self._chain else 0]
        return [*step.reads.channels, *(channel for condition in step.unless for channel in condition.reads.channels)]

    @property
    def may_begin_nearby(self) -> bool:
        """Whether a pass could begin while each value stays `around` its present one."""
        signals, holds = self.inputs.signals, self.plan.steps[0].holds
        return not holds or any(hold.condition.may_hold(lambda name: around(signals[name].value)) for hold in holds)

    def may_begin(self, sample: SampleTime) -> bool:
        """Whether this sample could begin a pass. Cheaper than building a chain to find out."""
        trigger, now_ms = self.plan.trigger, self.inputs.advance(sample)
        return trigger is None or trigger(self.inputs.signals, now_ms) is True

    def needs(self, sample: SampleTime) -> bool:
        return self._episode is not None or self.inputs.updated_by(self.awaited_channels, sample)

    def evaluate(self, sample: SampleTime) -> list[Event]:
        if sample.stamp.waited and sample.stamp.time_ms <= self._stored_until_ms:
            return []  # it had its effect before the restart
        if self.idle and not self.may_begin(sample):
            return []
        inputs = self.inputs
        inputs.advance(sample)
        if self._episode and self._ending and self._ending.met():
            end = ended(self._episode, sample.stamp.time_ms)
            self._episode = self._ending = self._chain = None
            self._ended_ms = end.time_ms
            return [replace(end, device=sample.clock.device, values=inputs.values(self.plan.reads))]
        if self._cannot_escalate():
            return []
        chain = self._chain = self._chain or self._new_chain()
        context = EvaluationContext(inputs.elapsed_ms, {})  # the states read `self.inputs` instead
        passed = len(chain.events)
        chain.evaluate(context)
        if len(chain.events) > passed:
            self._step_done(chain.events, context)
        if not chain.events and (self._state is None or self._state.goal.idle):
            self._chain = self._state = None
        return context.collected

    def expire(self) -> list[Event]:
        """End the pass because its deadline has passed."""
        chain, self._chain = self._chain, None
        if not chain or chain.deadline_ms is None:
            return []
        context = EvaluationContext(chain.deadline_ms + 1, {})
        chain.expire(context)
        return context.collected

    def _new_chain(self) -> ChainedEvaluationFunction:
        first, *later = self.plan.steps
        return ChainedEvaluationFunction(
            states=[(partial(self._enter, first), None), *((partial(self._enter, s), s.within_ms) for s in later)],
            overall_timeout_ms=self.plan.spec.timeout,
            on_complete=self._on_complete,
            on_error=self._on_error,
        )

    def _enter(self, step: StepPlan) -> StepState:
        self._state = StepState(step, self.inputs)
        return self._state

    def _on_complete(self, results: list[StepResult], context: EvaluationContext) -> None:
        self._state = None
        self._step_done(results, context)

    def _on_error(self, results: list[StepResult], error: Exception, context: EvaluationContext) -> None:
        self._state = None
        if isinstance(error, ChainTimeout):
            if self.plan.timeout_alert and results:
                time_ms = self.inputs.sample.charted(error.deadline_ms + self.inputs.timeline_offset_ms)
                context.collect(self._announce(self.plan.timeout_alert, results, time_ms, {}, TIMED_OUT))
        elif not isinstance(error, Abandoned):
            self._fault = type(error).__name__, context.time_ms  # its message could hold a patient's values

    def _step_done(self, results: Sequence[StepResult], context: EvaluationContext) -> None:
        """Announce the finished step, unless the open episode has got that far already."""
        alert = self.plan.steps[len(results) - 1].alert
        if alert and (self._episode is None or len(results) > len(self._episode.steps)):
            values = self.inputs.values(self.plan.reads)
            context.collect(self._announce(alert, results, self.inputs.sample.stamp.time_ms, values))

    def _announce(
        self,
        alert: Announcement,
        results: Sequence[StepResult],
        time_ms: int,
        values: dict[str, float],
        reason: str = "",
    ) -> Event:
        sample, before = self.inputs.sample, self._episode
        if before:
            time_ms = max(time_ms, before.time_ms)
        elif 0 <= self._ended_ms - time_ms < SECOND:
            time_ms = self._ended_ms + 1  # samples may share a time, but an episode is known by its own
        event = Event(
            bed=self._bed,
            rule=self.plan.name,
            phase="escalate" if before else "start",
            time_ms=time_ms,
            started_ms=before.started_ms if before else time_ms,
            onset_ms=before.onset_ms if before else min(time_ms, sample.charted(results[0].onset.time_ms)),
            device=sample.clock.device,
            priority=alert.priority,
            text=alert.text,
            code=self.plan.spec.code,
            channel=before.channel if before else next(iter(self.plan.steps[len(results) - 1].reads.channels)),
            values=dict(values),
            steps=tuple(Step(sample.charted(result.sample.time_ms), dict(result.values)) for result in results),
            reason=reason,
        )
        self._open(event)
        return event

    def _open(self, event: Event) -> None:
        steps = self.plan.steps
        # A remembered episode may come from a rule that has been edited since.
        reached = steps[: len(event.steps)] or steps
        hold = next(step.ends for step in (reached[-1], *reversed(steps)) if step.ends)
        if not (self._ending and self.plan.spec.ends):
            self._ending = HoldTracker(hold, self.inputs)
        self._episode = event

    def _cannot_escalate(self) -> bool:
        """Whether an episode is open that no pass could escalate."""
        episode = self._episode
        return episode is not None and (episode.reason == TIMED_OUT or len(episode.steps) >= len(self.plan.steps))
