"""The tables of a rule file, as they are written."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from adapter.core.errors import suggest
from adapter.core.model import Priority
from adapter.core.settings import Duration, Section, Timeout
from adapter.core.shipped import shipped_table
from adapter.core.times import HOUR

MAX_STEPS = 20


def _patient_event_code(code: str) -> str:
    known = [row["mdc_refid"] for row in shipped_table("events.csv") if row["kind"] == "physiological"]
    if code.upper() not in known:
        raise ValueError(f"{code!r} is not a known code of a patient event (leave it out for a local code)")
    return code.upper()


def _folded(text: object) -> object:
    return text.lower() if isinstance(text, str) else text


def _folded_keys(table: dict[str, float]) -> dict[str, float]:
    return {name.lower(): value for name, value in table.items()}


def _listed(item: object) -> object:
    return [item] if isinstance(item, str) else item


Level = Annotated[Priority, BeforeValidator(_folded)]
Limits = Annotated[dict[str, StrictFloat], AfterValidator(_folded_keys)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class HoldSpec(Section):
    when: str
    for_ms: Duration = Field(0, alias="for")
    out_of: Timeout | None = None
    count: StrictInt | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _fits_its_stretch(self) -> Self:
        if self.out_of and (self.count or not 0 < self.for_ms < self.out_of):
            raise ValueError('out_of needs a shorter for and no count, as in for = "15s", out_of = "30s"')
        if (self.out_of or 0) > HOUR:
            raise ValueError("out_of is at most 1h")
        return self


class TierSpec(HoldSpec):
    priority: Level | None = None
    text: str = ""
    starts: StrictBool = True


class StepSpec(HoldSpec):
    when: str = ""
    parts: tuple[HoldSpec, ...] = Field((), alias="all", max_length=MAX_STEPS)
    function: str = ""
    channels: Names = ()
    options: dict[str, Any] = Field(default_factory=dict)
    within: Timeout | None = None
    unless: str = ""
    priority: Level | None = None
    text: str = ""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.when, self.parts, self.function))) != 1:
            raise ValueError("give exactly one of when, all and function")
        if not self.when and (self.for_ms or self.count):
            raise ValueError("for and count belong beside a when")
        if self.function and not self.channels:
            raise ValueError("a function needs channels, the list of those that it reads")
        if not self.function and (self.channels or self.options):
            raise ValueError("channels and options belong beside a function")
        if self.text and not self.priority:
            raise ValueError("a step with a text needs a priority, which makes it alert")
        return self

    @property
    def holds(self) -> tuple[HoldSpec, ...]:
        return (self,) if self.when else self.parts


class RuleSpec(Section):
    steps: tuple[StepSpec, ...] = Field(min_length=1, max_length=MAX_STEPS)
    tiers: tuple[TierSpec, ...] = Field((), max_length=MAX_STEPS)
    ends: HoldSpec | None = None
    unless: str = ""
    timeout: Timeout | None = None
    alert_on: Annotated[Literal["completion", "timeout"], BeforeValidator(_folded)] = "completion"
    max_age: Timeout | None = None
    priority: Level = "medium"
    text: str = ""
    code: Annotated[str, AfterValidator(_patient_event_code)] | None = None
    source: str = ""
    enabled: StrictBool = True
    beds: Annotated[Names, Field(min_length=1)] = ("*",)
    limits: Limits = Field(default_factory=dict)
    bed_limits: dict[str, Limits] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_alert(self) -> Self:
        first, *later = self.steps
        if first.within and not first.parts:
            raise ValueError("step 1: within runs from the step before, and there is none")
        if first.parts and not first.within:
            raise ValueError("step 1: all needs within here, to say how close together its conditions must be met")
        for number, step in enumerate(later, 2):
            if any(hold.for_ms >= limit for hold in step.holds for limit in (step.within, self.timeout) if limit):
                raise ValueError(f"step {number}: for must be shorter than within and timeout, or it is never met")
        if self.alert_on == "timeout" and not any(step.within or self.timeout for step in later):
            raise ValueError('alert_on = "timeout" needs a second step, and its within or the rule\'s timeout')
        if self.tiers and (not self.ends or self.alert_on == "timeout"):
            raise ValueError('tiers need ends, and do not go with alert_on = "timeout"; tiers = [] removes them')
        return self

    @model_validator(mode="after")
    def _overrides_own_limits(self) -> Self:
        for beds, limits in self.bed_limits.items():
            for name in limits.keys() - self.limits.keys():
                raise ValueError(f"bed_limits: {beds}: the rule has no limit {name!r}{suggest(name, self.limits)}")
        return self


class RuleFile(Section):
    rules: dict[str, dict[str, Any]] = Field(default_factory=dict)
