"""One rule at one bed: runs its chain, and turns the passes into episodes with one start and one end."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from adapter.core.model import Event, Step
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.rules.chain import ChainedEvaluationFunction, ChainTimeout, EvaluationContext
from adapter.rules.reach import around
from adapter.rules.rule import Alert, Plan, Stage
from adapter.rules.signals import Signals
from adapter.rules.states import Abandoned, Holding, Mark, StepState, View
from adapter.rules.timeline import Sample

TIMED_OUT = "time-out"
FAULT_SHOWN_MS = MINUTE
"""A function has recovered once it has not raised for this long."""


def ended(episode: Event, time_ms: int, reason: str = "") -> Event:
    """The end of an episode, which no step of a clock can put before its last event."""
    return replace(episode, phase="end", time_ms=max(time_ms, episode.time_ms), values={}, reason=reason)


class RuleRun:
    """Holds a chain only while a pass is under way."""

    def __init__(self, plan: Plan, bed: str, signals: Signals, remembered: Event | None) -> None:
        self.plan, self._bed = plan, bed
        self.view = View(signals)
        self._chain: ChainedEvaluationFunction | None = None
        self._state: StepState | None = None
        self._episode: Event | None = None
        """The latest event of the open episode."""
        self._ending: Holding | None = None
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
        return cause if self.view.elapsed_ms - time_ms <= FAULT_SHOWN_MS else ""

    @property
    def deadline_ms(self) -> int | None:
        """On the timeline."""
        deadline_ms = self._chain.deadline_ms if self._chain else None
        return None if deadline_ms is None else deadline_ms + self.view.skew_ms

    @property
    def awaited_channels(self) -> list[str]:
        """Those that can still finish or abandon the step that the chain is at."""
        stage = self.plan.stages[len(self._chain.events) if self._chain else 0]
        return [*stage.reads.channels, *(channel for condition in stage.unless for channel in condition.reads.channels)]

    @property
    def may_begin_nearby(self) -> bool:
        """Whether a pass could begin while each value stays `around` its present one."""
        signals, reaches = self.view.signals, [hold.condition.reach for hold in self.plan.stages[0].holds]
        return not reaches or any(not r or r.may_hold(lambda name: around(signals[name].value)) for r in reaches)

    def may_begin(self, sample: Sample) -> bool:
        """The quick look of an idle rule: whether a pass could begin."""
        trigger, now_ms = self.plan.trigger, self.view.advance(sample)
        return trigger is None or trigger(self.view.signals, now_ms) is True

    def needs(self, sample: Sample) -> bool:
        return self._episode is not None or self.view.is_news(self.awaited_channels, sample)

    def evaluate(self, sample: Sample) -> list[Event]:
        if sample.stamp.waited and sample.stamp.time_ms <= self._stored_until_ms:
            return []  # it had its effect before the restart
        if self.idle and not self.may_begin(sample):
            return []
        view = self.view
        view.advance(sample)
        if self._episode and self._ending and self._ending.met():
            end = ended(self._episode, sample.stamp.time_ms)
            self._episode = self._ending = self._chain = None
            self._ended_ms = end.time_ms
            return [replace(end, device=sample.clock.device, values=view.values(self.plan.reads))]
        if self._has_peaked():
            return []
        chain = self._chain = self._chain or self._new_chain()
        context = EvaluationContext(view.elapsed_ms, {})  # the states read the view
        passed = len(chain.events)
        chain.evaluate(context)
        if len(chain.events) > passed:
            self._reach(chain.events, context)
        if not chain.events and (self._state is None or self._state.goal.idle):
            self._chain = self._state = None
        return context.collected

    def expire(self) -> list[Event]:
        """The deadline has passed."""
        chain, self._chain = self._chain, None
        if not chain or chain.deadline_ms is None:
            return []
        context = EvaluationContext(chain.deadline_ms + 1, {})
        chain.expire(context)
        return context.collected

    def close(self, time_ms: int, reason: str) -> list[Event]:
        episode, self._episode, self._ending, self._chain = self._episode, None, None, None
        return [ended(episode, time_ms, reason)] if episode else []

    def _new_chain(self) -> ChainedEvaluationFunction:
        first, *later = self.plan.stages
        return ChainedEvaluationFunction(
            states=[(partial(self._enter, first), None), *((partial(self._enter, s), s.within_ms) for s in later)],
            overall_timeout_ms=self.plan.spec.timeout,
            on_complete=self._on_complete,
            on_error=self._on_error,
        )

    def _enter(self, stage: Stage) -> StepState:
        self._state = StepState(stage, self.view)
        return self._state

    def _on_complete(self, marks: list[Mark], context: EvaluationContext) -> None:
        self._state = None
        self._reach(marks, context)

    def _on_error(self, marks: list[Mark], error: Exception, context: EvaluationContext) -> None:
        self._state = None
        if isinstance(error, ChainTimeout):
            if self.plan.timeout_alert and marks:
                time_ms = self.view.sample.charted(error.deadline_ms + self.view.skew_ms)
                context.collect(self._announce(self.plan.timeout_alert, marks, time_ms, {}, TIMED_OUT))
        elif not isinstance(error, Abandoned):
            self._fault = type(error).__name__, context.time_ms  # its message could hold a patient's values

    def _reach(self, marks: Sequence[Mark], context: EvaluationContext) -> None:
        """A step is done. A later pass that gets no further than the open episode has nothing new to say."""
        alert = self.plan.stages[len(marks) - 1].alert
        if alert and (self._episode is None or len(marks) > len(self._episode.steps)):
            values = self.view.values(self.plan.reads)
            context.collect(self._announce(alert, marks, self.view.sample.stamp.time_ms, values))

    def _announce(
        self, alert: Alert, marks: Sequence[Mark], time_ms: int, values: dict[str, float], reason: str = ""
    ) -> Event:
        sample, before = self.view.sample, self._episode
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
            onset_ms=before.onset_ms if before else min(time_ms, sample.charted(marks[0].onset.time_ms)),
            device=sample.clock.device,
            priority=alert.priority,
            text=alert.text,
            code=self.plan.spec.code,
            channel=before.channel if before else next(iter(self.plan.stages[len(marks) - 1].reads.channels)),
            values=values,
            steps=tuple(Step(sample.charted(mark.sample.time_ms), mark.values) for mark in marks),
            reason=reason,
        )
        self._open(event)
        return event

    def _open(self, event: Event) -> None:
        stages = self.plan.stages
        # A remembered episode may come from a rule that has been edited since.
        reached = stages[: len(event.steps)] or stages
        hold = next(stage.ends for stage in (reached[-1], *reversed(stages)) if stage.ends)
        if not (self._ending and self.plan.spec.ends):
            self._ending = Holding(hold, self.view)
        self._episode = event

    def _has_peaked(self) -> bool:
        """Whether an episode is open that no pass could escalate."""
        episode = self._episode
        return episode is not None and (episode.reason == TIMED_OUT or len(episode.steps) >= len(self.plan.stages))
