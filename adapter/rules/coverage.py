"""Says why a rule cannot fire with the values that a patient's devices give."""

from collections.abc import Sequence
from typing import Self

from adapter.core.times import format_duration
from adapter.rules.condition import MAX_NUMBER
from adapter.rules.rule import Plan, StepPlan
from adapter.rules.signals import Signals
from adapter.rules.timeline import NEVER


class Coverage:
    """Says which of a patient's rules cannot fire.

    Each status report asks for every bed, so the answer is kept until its inputs change.
    """

    def __init__(self, rules: Sequence[tuple[Plan, Signals]]) -> None:
        self._rules = rules
        self._signals = {signal for _, signals in rules for signal in signals.values()}
        self._basis: object = None
        self.lacking: dict[str, list[str]] = {}
        self.too_slow: dict[str, str] = {}

    def current(self) -> Self:
        basis = [(signal.sample.clock, signal.pace.intervals) for signal in self._signals]
        if basis != self._basis:
            self._basis, self.lacking, self.too_slow = basis, {}, {}
            for plan, signals in self._rules:
                if channels := _channels_lacking(plan, signals):
                    self.lacking[plan.name] = channels
                elif cause := _too_slow(plan, signals):
                    self.too_slow[plan.name] = cause
        return self


def _channels_lacking(plan: Plan, signals: Signals) -> list[str]:
    """The channels that the rule needs in order to alert, and that no device has given."""
    steps = (step for step in _needed_steps(plan) if not step.reads.asks_missing)
    unseen = (step.reads.channels for step in steps if not _may_be_met(step, signals))
    return list(dict.fromkeys(name for names in unseen for name in names if signals[name].sample is NEVER))


def _too_slow(plan: Plan, signals: Signals) -> str:
    """Why the rule's channels come too seldom for it, and what to change; empty if they do not."""
    for number, step in enumerate(_needed_steps(plan)):
        intervals = {name: signals[name].pace.interval_ms for name in step.reads.channels}
        needs_two = step.reads.windows or any(hold.for_ms or (hold.count or 0) > 1 for hold in step.holds)
        for name, interval_ms in intervals.items():
            if needs_two and interval_ms > signals[name].max_age_ms:
                age = format_duration(signals[name].max_age_ms)
                return f"{name} comes every {format_duration(interval_ms)} and counts for {age}; raise max_age"
        name = min(intervals, key=intervals.__getitem__)
        earlier_clocks = {signals[channel].sample.clock for channel in plan.steps[number - 1].reads.channels}
        # Another device's samples may fall just after the step before, however seldom they come.
        if (
            number
            and step.within_ms
            and intervals[name] > step.within_ms
            and {signals[name].sample.clock} == earlier_clocks
        ):
            return f"{name} comes every {format_duration(intervals[name])}; raise within in step {number + 1}"
    return ""


def _needed_steps(plan: Plan) -> tuple[StepPlan, ...]:
    if plan.timeout_alert:
        return plan.steps[:1]
    return plan.steps[: 1 + next(index for index, step in enumerate(plan.steps) if step.alert)]


def _may_be_met(step: StepPlan, signals: Signals) -> bool:
    def possible_values(name: str) -> tuple[float, ...]:
        return () if signals[name].sample is NEVER else (-MAX_NUMBER, MAX_NUMBER)

    has_any = any(signals[name].sample is not NEVER for name in step.reads.channels)
    return has_any and all(hold.condition.may_hold(possible_values) for hold in step.holds)
