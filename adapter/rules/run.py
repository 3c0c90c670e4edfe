"""One rule at one bed: runs its chain, and turns the passes into episodes with one start and one end."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from adapter.core.model import RANK, Event, Step, Value
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.rules.chain import ChainedEvaluationFunction, ChainTimeout, EvaluationContext
from adapter.rules.holds import HoldTracker, tracker_for
from adapter.rules.inputs import RuleInputs
from adapter.rules.operators import around
from adapter.rules.rule import Announcement, Plan, StepPlan, Tier
from adapter.rules.saved import HoldProgress, SavedRun, StepResult
from adapter.rules.signals import Signals
from adapter.rules.states import Abandoned, FinishedStep, StepState
from adapter.rules.tiers import TierWatch
from adapter.rules.timeline import NEVER, SampleTime

TIMED_OUT = "time-out"
FAULT_SHOWN_MS = MINUTE
"""A function has recovered once it has not raised for this long."""
# Every rule at every bed starts with these, and shares them.
_NEVER_MS = -FOREVER
_NO_FAULT = "", _NEVER_MS


def ended(episode: Event, time_ms: int, reason: str = "") -> Event:
    """The event that ends an episode. It is never timed before the last one, even if a clock jumped back."""
    return replace(episode, phase="end", time_ms=max(time_ms, episode.time_ms), values={}, reason=reason)


def escalation_time(episode: Event, time_ms: int) -> int:
    """The time for an episode's next `escalate`. Two with one time would share an id, and the second be lost."""
    return max(time_ms, episode.time_ms + (episode.phase == "escalate"))


class RuleRun:
    """One rule at one bed. It has a chain only during a pass, which is one attempt to get through the steps."""

    def __init__(self, plan: Plan, bed: str, signals: Signals, remembered: Event | None) -> None:
        self.plan, self._bed = plan, bed
        self.inputs = RuleInputs(signals)
        self._chain: ChainedEvaluationFunction | None = None
        self._state: StepState | None = None
        self._tiers = TierWatch(plan, self.inputs)
        self._saved_steps: list[StepResult] = []
        self._saved_holds: Sequence[HoldProgress] = ()
        """These two are what the pass had got before a restart, until the chain has taken it over."""
        self._episode: Event | None = None
        """The latest event of the open episode."""
        self._can_escalate = False
        """Whether a further pass could escalate that episode."""
        self._ending: HoldTracker | None = None
        self._fault = _NO_FAULT
        self._stored_until_ms = remembered.time_ms if remembered else _NEVER_MS
        self._ended_ms = _NEVER_MS
        if remembered and remembered.phase != "end":
            self._open(remembered)

    @property
    def last_event_ms(self) -> int:
        return self._episode.time_ms if self._episode else max(self._ended_ms, self._stored_until_ms)

    @property
    def idle(self) -> bool:
        return self._chain is None and self._episode is None and not self._tiers.progress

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
        signals, conditions = self.inputs.signals, (hold.condition for hold in self.plan.first_holds)
        return not self.plan.trigger or any(it.may_hold(lambda name: around(signals[name].value)) for it in conditions)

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
        if self._episode and self._ending and self._ending.onset_if_met() is not None:
            end = ended(self._episode, sample.stamp.time_ms)
            self._episode = self._ending = self._chain = None
            self._ended_ms, self._tiers.progress = end.time_ms, {}
            return [replace(end, device=sample.clock.device, values=inputs.values(self.plan.reads))]
        before = self._episode
        events = self._evaluate_steps()
        met = self._tiers.highest_met(self._episode) if self.plan.tiers else None
        if met and events:  # one sample gives one event, at the highest priority that it has reached
            events, self._episode = [], before
        return [self._announce_tier(*met)] if met else events

    def save(self) -> SavedRun:
        steps, state = list(self._chain.events if self._chain else ()), self._state
        trackers = state.goal.trackers if self._chain and state and state.step is self.plan.steps[len(steps)] else ()
        return SavedRun(
            fingerprint=self.plan.fingerprint,
            last_event_ms=self.last_event_ms,
            newest=self.inputs.newest.saved,
            elapsed_ms=self.inputs.elapsed_ms,
            steps=steps,
            holds=[tracker.progress for tracker in trackers] or list(self._saved_holds),
            tiers=dict(self._tiers.progress),
            ending=self._ending.progress if self._ending else None,
        )

    def restore(self, saved: SavedRun, newest: SampleTime) -> None:
        """Go on from saved progress, unless the rule has been changed or has given an event since."""
        if saved.fingerprint != self.plan.fingerprint or self._stored_until_ms > saved.last_event_ms:
            return
        self.inputs.sample = self.inputs.newest = newest
        self.inputs.elapsed_ms, self._tiers.progress = saved.elapsed_ms, saved.tiers
        if self._ending and saved.ending:
            self._ending.progress = saved.ending
        if saved.steps or saved.holds:
            self._saved_steps, self._saved_holds = list(saved.steps), saved.holds
            self._chain = self._new_chain()
            for result in saved.steps:
                self._chain.evaluate(EvaluationContext(result.met_ms, {}))

    def forget_progress(self) -> None:
        """Begin all holds again. An open episode stays open."""
        self.inputs.newest, self._chain, self._saved_holds, self._tiers.progress = NEVER, None, (), {}
        if self._ending:
            self._ending.progress = HoldProgress()

    def _evaluate_steps(self) -> list[Event]:
        if self._episode and not self._can_escalate:
            self._chain, self._saved_holds = None, ()
            return []
        chain = self._chain = self._chain or self._new_chain()
        context = EvaluationContext(self.inputs.elapsed_ms, {})  # the states read `self.inputs` instead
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

    def _enter(self, step: StepPlan) -> StepState | FinishedStep:
        if self._saved_steps:
            return FinishedStep(self._saved_steps.pop(0))
        self._state, self._saved_holds = StepState(step, self.inputs, self._saved_holds), ()
        return self._state

    def _on_complete(self, results: list[StepResult], context: EvaluationContext) -> None:
        self._state = None
        self._step_done(results, context)

    def _on_error(self, results: list[StepResult], error: Exception, context: EvaluationContext) -> None:
        self._state, self._saved_holds = None, ()
        if isinstance(error, ChainTimeout):
            if self.plan.timeout_alert and results:
                time_ms = self.inputs.charted(error.deadline_ms)
                context.collect(
                    self._announce(self.plan.timeout_alert, results, self._channel_of(results), time_ms, {}, TIMED_OUT)
                )
        elif not isinstance(error, Abandoned):
            self._fault = type(error).__name__, context.time_ms  # its message could hold a patient's values

    def _step_done(self, results: Sequence[StepResult], context: EvaluationContext) -> None:
        """Announce the finished step, unless the open episode has got that far already."""
        alert = self.plan.steps[len(results) - 1].alert
        if alert and self._is_news(alert, len(results)):
            time_ms, values = self.inputs.sample.stamp.time_ms, self.inputs.values(self.plan.reads)
            context.collect(self._announce(alert, results, self._channel_of(results), time_ms, values))

    def _is_news(self, alert: Announcement, steps_met: int) -> bool:
        """Whether an alert takes the episode further: to a higher priority with tiers, else to a later step."""
        if not (episode := self._episode):
            return True
        return RANK[alert.priority] > RANK[episode.priority] if self.plan.tiers else steps_met > len(episode.steps)

    def _channel_of(self, results: Sequence[StepResult]) -> str:
        return next(iter(self.plan.steps[len(results) - 1].reads.channels))

    def _announce_tier(self, tier: Tier, onset_ms: int) -> Event:
        inputs, reads = self.inputs, tier.hold.condition.reads
        result = StepResult(onset_ms, inputs.sample_ms, inputs.elapsed_ms, inputs.values(reads))
        values = inputs.values(self.plan.reads)
        return self._announce(tier.alert, [result], next(iter(reads.channels)), inputs.sample.stamp.time_ms, values)

    def _announce(
        self,
        alert: Announcement,
        results: Sequence[StepResult],
        channel: str,
        time_ms: int,
        values: dict[str, Value],
        reason: str = "",
    ) -> Event:
        inputs, before = self.inputs, self._episode
        if before:
            time_ms = escalation_time(before, time_ms)
        elif 0 <= self._ended_ms - time_ms < SECOND:
            time_ms = self._ended_ms + 1  # samples may share a time, but an episode is known by its own
        event = Event(
            bed=self._bed,
            rule=self.plan.name,
            phase="escalate" if before else "start",
            time_ms=time_ms,
            started_ms=before.started_ms if before else time_ms,
            onset_ms=before.onset_ms if before else min(time_ms, inputs.charted(results[0].onset_ms)),
            device=inputs.sample.clock.device,
            priority=alert.priority,
            text=alert.text,
            code=self.plan.spec.code,
            channel=before.channel if before else channel,
            values=values,
            steps=tuple(Step(inputs.charted(result.sample_ms), result.values) for result in results),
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
            self._ending = tracker_for(hold, self.inputs)
        self._episode = event
        self._can_escalate = self._steps_can_escalate(event)

    def _steps_can_escalate(self, episode: Event) -> bool:
        if self.plan.timeout_alert:
            return episode.reason != TIMED_OUT and len(episode.steps) < len(self.plan.steps)
        steps = enumerate(self.plan.steps, 1)
        return episode.reason != TIMED_OUT and any(it.alert and self._is_news(it.alert, count) for count, it in steps)
