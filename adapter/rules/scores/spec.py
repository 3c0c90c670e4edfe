"""The tables of a score's file, as they are written."""

import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from adapter.core.catalogue import MAX_TEXT_LENGTH
from adapter.core.settings import Section, Timeout
from adapter.rules.spec import Level

Spo2Scale = Literal[1, 2]
Points = Annotated[StrictInt, Field(ge=0, le=100)]


def _spelled(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Name = Annotated[str, _spelled(r"[a-z][a-z0-9_]{0,19}", "write up to 20 small letters, digits and _, a letter first")]
Label = Annotated[str, _spelled(r"\w[\w .-]{0,19}", "write up to 20 letters, digits, spaces, dots and dashes")]


class Band(Section):
    up_to: StrictFloat | None = None
    """Inclusive. A band begins where the one before it ends, so no value can fall between two."""
    points: Points


def _ascending(bands: tuple[Band, ...]) -> tuple[Band, ...]:
    limits = [band.up_to for band in bands if band.up_to is not None]
    if len(limits) != len(bands) - 1 or bands[-1].up_to is not None or any(a >= b for a, b in pairwise(limits)):
        raise ValueError("give each band a higher up_to than the one before, and the last band none")
    return bands


Bands = Annotated[tuple[Band, ...], AfterValidator(_ascending)]


class Variant(Section):
    """Other bands for a part, which apply on one SpO2 scale or while coded parts have certain answers."""

    spo2_scale: Spo2Scale | None = None
    given: dict[str, str] = Field(default_factory=dict)
    bands: Bands


class PartSpec(Section):
    channels: tuple[str, ...] = Field(min_length=1)
    bands: Bands = ()
    variants: tuple[Variant, ...] = ()
    answers: dict[str, Points] = Field(default_factory=dict)
    decimals: StrictInt = Field(0, ge=0, le=6)
    lasting: StrictBool | None = None
    """Whether a value counts for the observation interval. By default, that of a coded or episodic channel does."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.bands) == bool(self.answers) or (self.variants and self.answers):
            raise ValueError("give bands for a number, or answers for a coded channel")
        if self.answers and self.lasting is False:
            raise ValueError("an answer always lasts; leave out lasting")
        return self


class Risk(Section):
    name: Label
    total: Points | None = None
    any_part: Points | None = None
    observe_every: Timeout
    priority: Level = "medium"


class ScoreSpec(Section):
    name: Name
    label: Label
    risks: tuple[Risk, ...] = Field(min_length=1)
    parts: dict[str, PartSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        lowest, *higher = self.risks
        totals = [risk.total for risk in higher if risk.total]
        all_have_limits = all(risk.total or risk.any_part for risk in higher)
        if lowest.total or lowest.any_part or not all_have_limits or totals != sorted(totals):
            raise ValueError("risks: list them from the lowest up, each but the first with a total or an any_part")
        if len(", ".join(self.parts)) > MAX_TEXT_LENGTH:
            raise ValueError(f"parts: their names together are longer than {MAX_TEXT_LENGTH} characters")
        for name, part in self.parts.items():
            for other, answer in (item for variant in part.variants for item in variant.given.items()):
                if other not in self.parts or answer not in self.parts[other].answers:
                    raise ValueError(f"parts.{name}: given: there is no part {other!r} with the answer {answer!r}")
        return self
