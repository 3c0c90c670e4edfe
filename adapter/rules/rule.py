"""Compiles a rule. The result is shared by all beds that it watches; each bed's state is in `run.py`."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from adapter.core import plugins
from adapter.core.beds import bed_matches
from adapter.core.catalogue import Catalogue
from adapter.core.ids import digest
from adapter.core.model import Priority
from adapter.rules.chain import Factory
from adapter.rules.condition import NO_BAND, Condition, Reads, Test, any_of, channel_named, compile_condition, negation
from adapter.rules.spec import HoldSpec, RuleSpec, StepSpec, TierSpec

_DECIDE_PROGRESS = {"steps", "tiers", "ends", "unless", "timeout", "max_age"}


@dataclass(frozen=True, slots=True)
class Hold:
    """A condition that has to last for a time, or for a number of readings."""

    condition: Condition
    for_ms: int = 0
    count: int | None = None
    out_of_ms: int | None = None
    """With this, `for_ms` is a total within so long, and need not be unbroken."""


@dataclass(frozen=True, slots=True)
class Announcement:
    """The priority and text of the event that a step or a time-out raises."""

    priority: Priority
    text: str


@dataclass(frozen=True, slots=True)
class StepPlan:
    """A step: holds to be met in any order, or else a plug-in's function."""

    holds: tuple[Hold, ...]
    function: Factory | None
    reads: Reads
    unless: tuple[Condition, ...]
    within_ms: int | None
    alert: Announcement | None
    ends: Hold | None
    """What ends an episode that has got as far as this step."""


@dataclass(frozen=True, slots=True)
class Tier:
    """A hold that is watched beside the steps, and raises the episode to its own priority."""

    hold: Hold
    alert: Announcement
    starts: bool
    """Whether it can also start an episode."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A rule with one set of limits filled in."""

    name: str
    spec: RuleSpec
    steps: tuple[StepPlan, ...]
    tiers: tuple[Tier, ...]
    unless: tuple[Condition, ...]
    timeout_alert: Announcement | None
    first_holds: tuple[Hold, ...]
    """Those of the first step and of the tiers that can start an episode."""
    trigger: Test | None
    """The test that must be true for anything to begin; None if the first step is a plug-in's."""
    trigger_reads: Reads
    reads: Reads
    fingerprint: str


class Rule:
    """A checked rule, with a plan for each set of limits. Raises ValueError with the step and the cause."""

    def __init__(self, name: str, spec: RuleSpec, catalogue: Catalogue) -> None:
        for limit in spec.limits:
            if not limit.isidentifier() or catalogue.find(limit):
                raise ValueError(f"limits: {limit!r} must be one word that is not a channel's name, such as 'low'")
        self.name = name
        self.spec = spec
        self._catalogue = catalogue
        self._plans: dict[tuple[float, ...], Plan] = {}
        self.channels = tuple(self._plan_with(spec.limits).reads.channels)

    def plan_for(self, bed: str) -> Plan | None:
        """The rule with that bed's limits; None if it does not watch the bed."""
        if not bed_matches(bed, self.spec.beds):
            return None
        limits = dict(self.spec.limits)
        for pattern, own in self.spec.bed_limits.items():
            if bed_matches(bed, [pattern]):
                limits |= own
        return self._plan_with(limits)

    def thresholds(self, bed: str) -> list[tuple[str, float]]:
        """The numbers that the steps compare a bare channel with."""
        plan = self.plan_for(bed)
        return list(dict.fromkeys(Reads.of_all(step.reads for step in plan.steps).thresholds)) if plan else []

    def _plan_with(self, limits: Mapping[str, float]) -> Plan:
        key = tuple(limits.values())
        if key not in self._plans:
            self._plans[key] = _Planner(self.name, self.spec, self._catalogue, limits).plan()
        return self._plans[key]


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


class _Planner:
    def __init__(self, name: str, spec: RuleSpec, catalogue: Catalogue, limits: Mapping[str, float]) -> None:
        self._name, self.spec, self._catalogue, self._limits = name, spec, catalogue, limits
        self._alert = Announcement(spec.priority, spec.text or name)
        self._unless = self._unless_of(spec.unless)
        with _at("ends"):
            self._ends = self._hold(spec.ends) if spec.ends else None

    def plan(self) -> Plan:
        steps = []
        for number, step in enumerate(self.spec.steps, 1):
            with _at(f"step {number}"):
                steps.append(self._step(step, last=number == len(self.spec.steps)))
        tiers = tuple(self._tier(number, tier) for number, tier in enumerate(self.spec.tiers, 1))
        starting = tuple(tier.hold for tier in tiers if tier.starts)
        reads = [step.reads for step in steps] + [each.reads for step in steps for each in step.unless]
        reads += [tier.hold.condition.reads for tier in tiers]
        reads += [self._ends.condition.reads] if self._ends else []
        return Plan(
            name=self._name,
            spec=self.spec,
            steps=tuple(steps),
            tiers=tiers,
            unless=self._unless,
            timeout_alert=self._alert if self.spec.alert_on == "timeout" else None,
            first_holds=steps[0].holds + starting,
            trigger=_any_true(steps[0].holds + starting) if steps[0].holds else None,
            trigger_reads=Reads.of_all([steps[0].reads, *(hold.condition.reads for hold in starting)]),
            reads=Reads.of_all(reads),
            fingerprint=digest(self.spec.model_dump_json(include=_DECIDE_PROGRESS), sorted(self._limits.items())),
        )

    def _tier(self, number: int, tier: TierSpec) -> Tier:
        with _at(f"tier {number}"):
            alert = Announcement(tier.priority or self._alert.priority, tier.text or self._alert.text)
            return Tier(self._hold(tier), alert, tier.starts)

    def _step(self, step: StepSpec, last: bool) -> StepPlan:
        holds = tuple(map(self._hold, step.holds))
        reads = Reads.of_all(hold.condition.reads for hold in holds)
        for spelling in step.channels:
            reads.narrow(self._function_channel(spelling), NO_BAND)
        function = _plugin_factory(step) if step.function else None
        alert = self._alert if last and self.spec.alert_on == "completion" else None
        if step.priority:
            alert = Announcement(step.priority, step.text or self._alert.text)
        ends = self._ends or (Hold(Condition(negation(_any_true(holds)), reads)) if holds else None)
        if not ends and (alert or self.spec.alert_on == "timeout"):
            raise ValueError("a function has no condition that could turn false, so the rule needs ends")
        return StepPlan(holds, function, reads, self._unless + self._unless_of(step.unless), step.within, alert, ends)

    def _hold(self, hold: HoldSpec) -> Hold:
        with _at("when"):
            condition = compile_condition(hold.when, self._catalogue, self._limits)
        return Hold(condition, hold.for_ms, hold.count, hold.out_of)

    def _unless_of(self, text: str) -> tuple[Condition, ...]:
        with _at("unless"):
            return (compile_condition(text, self._catalogue, self._limits),) if text else ()

    def _function_channel(self, spelling: str) -> str:
        channel = channel_named(spelling, self._catalogue)
        if self._catalogue[channel].kind == "waveform":
            raise ValueError(f"{channel} is a waveform, and a function reads no waveforms")
        return channel


def _any_true(holds: Sequence[Hold]) -> Test:
    return any_of([hold.condition.test for hold in holds])


def _plugin_factory(step: StepSpec) -> Factory:
    factory = plugins.load(plugins.FUNCTIONS, step.function)
    try:
        inspect.signature(factory).bind(**step.options)
    except TypeError as error:
        raise ValueError(f"options do not fit the function {step.function!r}: {error}") from None
    return partial(factory, **step.options)
