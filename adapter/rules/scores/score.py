"""Works out a score from the values of its parts, and says which channels hold the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import NamedTuple, cast

from adapter.core.catalogue import SCORE, Answer, Catalogue, Channel, ValueType
from adapter.core.model import Value
from adapter.core.units import Unit, find_unit
from adapter.rules.condition import channel_named
from adapter.rules.scores.spec import Band, PartSpec, ScoreSpec


@dataclass(frozen=True, slots=True)
class Result:
    """A score. If parts are `missing`, its total and its risk are only lower bounds."""

    total: int
    highest_part: int
    risk: int
    """An index into the score's risks."""
    missing: tuple[str, ...]
    spo2_scale: int


class PartChannels(NamedTuple):
    """Those of a frame's channels that can give a part of a score."""

    names: tuple[str, ...]
    coded: tuple[str, ...]
    lasting: tuple[str, ...]


class Score:
    """A checked score. Raises ValueError with the part and the cause."""

    def __init__(self, spec: ScoreSpec, catalogue: Catalogue) -> None:
        self.name, self.spec = spec.name, spec
        self.sources = {name: _channels_of(name, part, catalogue) for name, part in spec.parts.items()}
        """For each part, the names of the channels that can give it, best first."""
        self.lasting = frozenset(
            channel
            for name, part in spec.parts.items()
            for channel in self.sources[name]
            if (_lasts(catalogue[channel]) if part.lasting is None else part.lasting)
        )
        self.has_scales = any(variant.spo2_scale for part in spec.parts.values() for variant in part.variants)
        self.part_of = {channel: part for part, channels in self.sources.items() for channel in channels}
        self.among = lru_cache(1024)(self._among)

    def _among(self, channels: tuple[str, ...]) -> PartChannels:
        names = tuple(name for name in channels if name in self.part_of)
        coded = tuple(name for name in names if self.spec.parts[self.part_of[name]].answers)
        return PartChannels(names, coded, tuple(name for name in names if name in self.lasting))

    @property
    def channels(self) -> list[Channel]:
        """The channels that `values` fills."""
        risks = tuple(Answer(risk.name, f"{risk.name.capitalize()} risk") for risk in self.spec.risks)
        return [
            self._channel("", ""),
            self._channel("_risk", " risk", "coded", risks),
            self._channel("_highest_part", " points of the highest part"),
            self._channel("_at_least", " incomplete, at least"),
            self._channel("_missing", " parts missing", "text"),
            *([self._channel("_spo2_scale", " SpO2 scale")] if self.has_scales else []),
        ]

    def takes(self, channel: str, value: Value) -> bool:
        """Whether a part can be scored from this value, which may have been saved under an earlier configuration."""
        parts = (self.spec.parts[name] for name, channels in self.sources.items() if channel in channels)
        return any(value in part.answers if isinstance(value, str) else part.bands for part in parts)

    def calculate(self, parts: Mapping[str, Value], spo2_scale: int) -> Result:
        points = [_points(self.spec.parts[name], value, parts, spo2_scale) for name, value in parts.items()]
        total, highest = sum(points), max(points, default=0)
        reached = (
            index
            for index, risk in enumerate(self.spec.risks)
            if (risk.total and total >= risk.total) or (risk.any_part and highest >= risk.any_part)
        )
        missing = tuple(name for name in self.spec.parts if name not in parts)
        return Result(total, highest, max(reached, default=0), missing, spo2_scale)

    def values(self, result: Result) -> dict[str, Value | None]:
        """The result by channel. A lower bound has channels of its own, so that nothing can take it for the total."""
        is_whole = not result.missing
        values: dict[str, Value | None] = {
            "": float(result.total) if is_whole else None,
            "_risk": self.spec.risks[result.risk].name if is_whole else None,
            "_highest_part": float(result.highest_part) if is_whole else None,
            "_at_least": None if is_whole else float(result.total),
            "_missing": ", ".join(result.missing) or None,
        }
        if self.has_scales:
            values["_spo2_scale"] = float(result.spo2_scale)
        return {self.name + suffix: value for suffix, value in values.items()}

    def describe(self, values: Mapping[str, Value]) -> str:
        """The result in these channels, in words; empty if they hold none of this score."""
        if self.name in values:
            return f"{values[self.name]:g}, {values[f'{self.name}_risk']} risk"
        if (bound := values.get(f"{self.name}_at_least")) is not None:
            return f"at least {bound:g}; no {values[f'{self.name}_missing']}"
        return ""

    def _channel(self, suffix: str, label: str, kind: ValueType = "number", answers: Sequence[Answer] = ()) -> Channel:
        return Channel(
            *(self.name + suffix, self.spec.label + label, cast(Unit, find_unit("1"))),
            precision=0,
            subsystem=SCORE,
            value_type=kind,
            answers=tuple(answers),
        )


def _lasts(channel: Channel) -> bool:
    return channel.kind == "episodic" or channel.value_type == "coded"


def _channels_of(name: str, part: PartSpec, catalogue: Catalogue) -> tuple[str, ...]:
    try:
        channels = [catalogue[channel_named(spelling, catalogue)] for spelling in part.channels]
    except ValueError as error:
        raise ValueError(f"parts.{name}: {error}") from None
    for channel in channels:
        answers = [answer.value for answer in channel.answers]
        if part.answers and set(answers) != part.answers.keys():
            problem = f"answers must give points for just {', '.join(answers)}" if answers else "it is not coded"
        elif part.bands and (channel.value_type != "number" or channel.kind == "waveform"):
            problem = "it is no numeric measurement"
        elif part.bands and channel.unit.ucum != channels[0].unit.ucum:
            problem = f"its unit is not that of {channels[0].name}"
        else:
            continue
        raise ValueError(f"parts.{name}: {channel.name}: {problem}")
    return tuple(channel.name for channel in channels)


def _points(part: PartSpec, value: Value, parts: Mapping[str, Value], spo2_scale: int) -> int:
    """A part's points.

    Where a missing part would decide between variants it gives the fewest, which keeps the lower bound true.
    """
    if isinstance(value, str):
        return part.answers[value]
    # Halves go up, as on a chart. Python's own rounding would make 36.05 into 36.0.
    rounded = float(Decimal(f"{value:.9f}").quantize(Decimal(1).scaleb(-part.decimals), ROUND_HALF_UP))
    possible = []
    for variant in part.variants:
        may_apply = all(parts.get(name, answer) == answer for name, answer in variant.given.items())
        if may_apply and variant.spo2_scale in (None, spo2_scale):
            possible.append(_in_bands(rounded, variant.bands))
            if variant.given.keys() <= parts.keys():
                return min(possible)
    return min([*possible, _in_bands(rounded, part.bands)])


def _in_bands(value: float, bands: Sequence[Band]) -> int:
    return next(band.points for band in bands if band.up_to is None or value <= band.up_to)
