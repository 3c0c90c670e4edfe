"""The channels and event codes that vitalgate knows."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Literal, cast

from adapter.core.shipped import shipped_table
from adapter.core.units import Mdc, Unit, find_unit

Kind = Literal["continuous", "episodic", "waveform"]
ValueType = Literal["number", "text", "coded"]
SCORE = "score"
"""The `subsystem` of a channel that holds a score, which vitalgate derives and no device measures."""
MAX_TEXT_LENGTH = 80
"""The most characters that a text value may have. A longer one is refused, since a part may mean something else."""


@dataclass(frozen=True, slots=True)
class Answer:
    """One of the values that a coded channel can have. Without a `snomed` code it goes out under a local one."""

    value: str
    label: str
    aliases: tuple[str, ...] = ()
    snomed: str = ""


@dataclass(frozen=True)
class Panel:
    """A pressure's systolic, diastolic and mean, as the channels `<name>_sys`, `_dia` and `_mean`."""

    name: str
    label: str
    loinc: str = ""
    """Empty where the pressure is not systemic, and so is no FHIR blood-pressure panel."""
    mdc: Mdc | None = None

    @cached_property
    def channels(self) -> tuple[str, str, str]:
        return f"{self.name}_sys", f"{self.name}_dia", f"{self.name}_mean"


@dataclass(frozen=True, slots=True)
class Channel:
    """One quantity. With neither `mdc` nor `loinc` it goes out under a local code."""

    name: str
    label: str
    unit: Unit
    precision: int = 2
    """The decimals that a value keeps after a change of unit."""
    low: float = -math.inf
    high: float = math.inf
    kind: Kind = "continuous"
    aliases: tuple[str, ...] = ()
    panel: Panel | None = None
    subsystem: str = "general"
    """Where it sits in a PCD containment tree."""
    mdc: Mdc | None = None
    loinc: str = ""
    vital_sign_loinc: str = ""
    """The code that a FHIR vital-signs profile demands beside a more specific `loinc`."""
    needs_review: bool = False
    """The MDC and LOINC codes were paired by meaning, and a clinical reviewer should sign that off."""
    value_type: ValueType = "number"
    answers: tuple[Answer, ...] = ()
    """The values of a coded channel."""
    is_setting: bool = False
    """It is what someone has set the device to, and not a measurement."""

    @property
    def members(self) -> tuple[str, ...]:
        """The names of its panel's channels, or its own name if it has no panel."""
        return self.panel.channels if self.panel else (self.name,)

    @property
    def is_score(self) -> bool:
        """Whether it holds a result of a score, such as the total or the risk class."""
        return self.subsystem == SCORE

    @property
    def has_sensor(self) -> bool:
        """Whether it is a measured number, whose signal can be lost."""
        return self.value_type == "number" and not self.is_setting and not self.is_score

    def find_answer(self, spelling: str) -> Answer | None:
        """The answer with this value, label or alias, in any letter case."""
        folded = fold_name(spelling)
        return next((it for it in self.answers if folded in map(fold_name, (it.value, it.label, *it.aliases))), None)


class Catalogue(dict[str, Channel]):
    """Channels by name."""

    def __init__(self, channels: Iterable[Channel]) -> None:
        super().__init__((channel.name, channel) for channel in channels)
        self._by_spelling = {fold_name(alias): channel for channel in self.values() for alias in channel.aliases}
        self._by_spelling |= {f"mdc:{channel.mdc.code}": channel for channel in self.values() if channel.mdc}
        self._by_spelling |= {fold_name(name): channel for name, channel in self.items()}
        self.panels_and_episodic = lru_cache(1024)(self._panels_and_episodic)

    def find(self, spelling: str) -> Channel | None:
        """Find a channel by name, alias or `mdc:<code>`, ignoring letter case and the separators between words."""
        return self.get(spelling) or self._by_spelling.get(fold_name(spelling))

    def _panels_and_episodic(self, names: tuple[str, ...]) -> tuple[set[Panel], tuple[str, ...]]:
        """The panels that these channels belong to, and those of them that are episodic."""
        panels = {panel for name in names if (panel := self[name].panel)}
        return panels, tuple(name for name in names if self[name].kind == "episodic")


def fold_name(spelling: str) -> str:
    return re.sub(r"[\s_-]", "", spelling).casefold()


@cache
def standard_catalogue() -> Catalogue:
    panels = {
        row["name"]: Panel(row["name"], row["label"], row["loinc"], Mdc.of(row["mdc"], row["mdc_refid"]))
        for row in shipped_table("panels.csv")
    }
    answers: dict[str, list[Answer]] = {}
    for row in shipped_table("answers.csv"):
        answer = Answer(row["value"], row["label"], tuple(row["aliases"].split()), row["snomed"])
        answers.setdefault(row["channel"], []).append(answer)
    return Catalogue(_channel(row, panels, answers.get(row["name"], ())) for row in shipped_table("channels.csv"))


def _channel(row: Mapping[str, str], panels: Mapping[str, Panel], answers: Iterable[Answer]) -> Channel:
    return Channel(
        name=row["name"],
        label=row["label"],
        unit=_unit(row),
        precision=int(row["precision"]),
        low=float(row["min"] or "-inf"),
        high=float(row["max"] or "inf"),
        kind=cast(Kind, row["kind"]),
        aliases=tuple(row["aliases"].split()),
        panel=panels.get(row["panel"]),
        subsystem=row["subsystem"],
        mdc=Mdc.of(row["mdc"], row["mdc_refid"]),
        loinc=row["loinc"],
        vital_sign_loinc=row["vital_sign_loinc"],
        needs_review=bool(row["review"]),
        value_type=cast(ValueType, row["type"] or "number"),
        answers=tuple(answers),
        is_setting=bool(row["setting"]),
    )


def _unit(row: Mapping[str, str]) -> Unit:
    unit = cast(Unit, find_unit(row["unit"]))
    # `perf` was first labelled %. A configuration or payload that still says so means the same number.
    first_unit = cast(Unit, find_unit(first_channels().get(row["name"], row)["unit"]))
    # MDC has one code for beats and another for breaths per minute, so the channel's row chooses the unit's code.
    return replace(unit, dimension=first_unit.dimension, mdc=Mdc.of(row["mdc_unit"], row["mdc_unit_refid"]) or unit.mdc)


@cache
def first_channels() -> dict[str, Mapping[str, str]]:
    """The `name`, `aliases`, `unit` and `mdc` that each channel of the first release had, by name.

    The table never changes. Sites have been free to use any other name or code for channels of their own.
    """
    return {row["name"]: row for row in shipped_table("first-channels.csv")}


@cache
def event_codes() -> dict[str, Mdc]:
    """MDC event terms by their reference id."""
    return {row["mdc_refid"]: Mdc(row["mdc"], row["mdc_refid"]) for row in shipped_table("events.csv")}
