"""Turns the readings of a bed's devices into the values that the page shows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from adapter.core.catalogue import Channel
from adapter.core.model import Value
from adapter.core.text import format_value
from adapter.core.times import SECOND
from adapter.delivery.builtin_emitters import DEVICE_DECIMALS
from adapter.service.status.readings import Reading
from adapter.service.status.trends import SLOT_MS, Series
from adapter.service.web.labels import ALWAYS_SHOWN, in_order, name_of

_AGE_SHOWN_FROM_MS = 10 * SECOND


class Trend(Struct):
    """Its lines end at the present slot, and start with their first value. A gap is NaN, which JSON makes null."""

    lines: list[list[float]]
    """One, or those of a pressure's systolic, diastolic and mean."""
    charted: list[tuple[int, float]]
    """The values of the first line that a destination accepted, each with how many slots ago it was measured."""
    is_episodic: bool


class ShownValue(Struct, array_like=True, omit_defaults=True, gc=False):
    """It is sent as an array, since a large ward has thousands."""

    name: str
    text: str
    """Empty if there is no valid value."""
    age_s: int | None = None
    """None if it has only just come."""
    is_stale: bool = False
    trend: Trend | None = None


class Candidate(NamedTuple):
    """A reading that may be shown."""

    name: str
    device: str
    reading: Reading
    text: str
    is_stale: bool

    def shown(self, trend_until_ms: int | None = None) -> ShownValue:
        """The value, with its trend if a time for that is given."""
        reading = self.reading
        is_dated = self.is_stale or reading.is_episodic or reading.age_ms >= _AGE_SHOWN_FROM_MS
        age_s = reading.age_ms // SECOND if is_dated and self.text else None
        is_number = reading.channel.value_type == "number"
        trend = _trend(reading, trend_until_ms // SLOT_MS) if trend_until_ms and is_number else None
        return ShownValue(self.name, self.text, age_s, self.is_stale, trend)


def candidates(device: str, readings: Iterable[Reading], is_working: bool, scores: Sequence[str]) -> list[Candidate]:
    """One device's readings. A score is one reading, though it fills several channels."""
    found = []
    for reading in readings:
        channel = reading.channel
        if channel.is_score and channel.name not in scores:
            continue
        name, text = name_of(channel), text_of(channel, reading.frame.values)
        # Some devices report every option that is not fitted, without a value.
        if text or name in ALWAYS_SHOWN or reading.history.had_value(channel.name):
            # A setting, an assessment or a score holds until the next one, so it is shown with its age.
            is_stale = not is_working or (reading.is_stale and channel.has_sensor)
            found.append(Candidate(name, device, reading, text, is_stale))
    return found


def best_of(found: Iterable[Candidate], scores: Sequence[str]) -> dict[str, Candidate]:
    """Choose one of each name, in the order of a tile. Of two devices, the second is shown when the first fails."""
    best: dict[str, Candidate] = {}
    for it in found:
        if it.name not in best or _preference(it) < _preference(best[it.name]):
            best[it.name] = it
    current = [name for name, it in best.items() if it.text and not it.is_stale]
    return {name: best[name] for name in in_order(best, current, scores)}


def text_of(channel: Channel, values: Mapping[str, Value | None]) -> str:
    """A channel's value among those of one frame, or empty if it is not valid. A pressure has all its parts."""
    if channel.panel:
        systolic, diastolic, mean = (part_text(channel, values.get(name)) for name in channel.panel.channels)
        if not (systolic or diastolic or mean):
            return ""
        return f"{systolic or '-'}/{diastolic or '-'}" + (f" ({mean})" if mean else "")
    if channel.is_score and (bound := values.get(f"{channel.name}_at_least")) is not None:
        return f"≥{format_value(bound)}"
    return part_text(channel, values.get(channel.name))


def part_text(channel: Channel, value: Value | None) -> str:
    """A single value: a number as the chart gets it, and a coded value by its label."""
    if isinstance(value, str):
        return next((answer.label for answer in channel.answers if answer.value == value), value)
    return "" if value is None else format_value(value, max(channel.precision, DEVICE_DECIMALS))


def _preference(it: Candidate) -> tuple[bool, bool, int, bool]:
    """The lowest is shown."""
    reading = it.reading
    if reading.channel.is_score:  # whichever device made it due, the latest is the patient's score
        return False, False, -reading.frame.stamp.time_ms, False
    age_s = reading.age_ms // SECOND if it.is_stale or reading.is_episodic else 0
    return it.is_stale, not it.text, age_s, not reading.channel.name.endswith("_sys")


def _trend(reading: Reading, slot: int) -> Trend:
    channel, history = reading.channel, reading.history
    names = channel.members
    charted = reversed(_points(history.charted[names[0]], slot))
    return Trend(
        [_points(history.measured[name], slot) for name in names],
        [(ago, value) for ago, value in enumerate(charted) if not math.isnan(value)],
        reading.is_episodic or channel.is_score,
    )


def _points(series: Series, slot: int) -> list[float]:
    points = series.up_to(slot)
    first = next((index for index, point in enumerate(points) if not math.isnan(point)), len(points))
    return [round(point, 3) for point in points[first:]]
