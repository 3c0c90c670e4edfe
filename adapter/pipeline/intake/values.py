"""A driver's names and units to the catalogue's, and the checks that keep artefacts from chart and rules."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from adapter.core.catalogue import MAX_TEXT_LENGTH, Catalogue, Channel, Panel
from adapter.core.model import Value
from adapter.core.text import printable
from adapter.core.units import find_unit

MAX_NAMES = 256
"""How many different names one device may use; further ones are only counted."""
_LARGEST = 1e9  # keeps infinities out of channels that have no range

NO_VALUE = "no value from the device"
IMPLAUSIBLE = "outside the plausible range"
UNIT_REFUSED = "unit cannot be converted"
PRESSURES_DISORDERED = "pressures out of order, or a zeroed line"
TWO_VALUES = "two names give it different values"
FALSE_ZERO = "zero while the pulse shows a rate"
NOT_A_NUMBER = "text where a number belongs"
UNKNOWN_ANSWER = "not one of the channel's values"
TEXT_TOO_LONG = f"text longer than {MAX_TEXT_LENGTH} characters"
NOT_TEXT = "holds a character that is not text"


_Known = tuple[str, float, float]
"""A channel's name and its range. A plain tuple, since a named one takes longer to unpack."""
_EMPTY_RANGE = math.inf, -math.inf
"""That of a text or coded channel."""


@lru_cache(1024)  # all devices share one tuple, which then stays in the processor's cache
def _name_and_range(channel: Channel) -> _Known:
    plausible = max(channel.low, -_LARGEST), min(channel.high, _LARGEST)
    return channel.name, *(plausible if channel.value_type == "number" else _EMPTY_RANGE)


class Normaliser:
    def __init__(self, catalogue: Catalogue, rename: Mapping[str, str], faults: Counter[str]) -> None:
        self._catalogue = catalogue
        self._rename = {name.casefold(): channel for name, channel in rename.items()}
        self._faults = faults
        self._known: dict[str, _Known] = {}
        self._find = lru_cache(MAX_NAMES)(self._look_up)
        self.unmapped: Counter[str] = Counter()
        self.causes: dict[str, str] = {}
        """Why each channel was last found invalid, where that was our judgement and not the device's."""

    @property
    def channels(self) -> set[str]:
        """The channels that the device has sent, waveforms apart."""
        return {known[0] for known in self._known.values()}

    def channel(self, name: str) -> Channel | None:
        """The channel that a driver's name stands for. A name with none is counted."""
        channel = self._find(name)
        if channel is None:
            self._count_unmapped(name)
        return channel

    def normalise(self, values: Mapping[str, Value | None], units: Mapping[str, str] | None) -> dict[str, Value | None]:
        """Give a driver's values by channel name and in catalogue units, with None for what is invalid."""
        if self.causes:
            self.causes = {}
        if not units and (plain := self._if_plain(values)):
            return plain
        result: dict[str, Value | None] = {}
        for name, value in values.items():
            known = self._known.get(name) or self._learn(name, value)
            if not known:
                continue
            channel, low, high = known
            if value is None:
                pass
            elif self._catalogue[channel].value_type != "number":
                value = self._text(value, self._catalogue[channel])
            elif isinstance(value, str):
                value = self.refuse(channel, NOT_A_NUMBER)
            else:
                if units and name in units:
                    value = self._convert(value, units[name], self._catalogue[channel])
                if value is not None and not low <= value <= high:
                    value = self.refuse(channel, IMPLAUSIBLE)
            if channel in result and result[channel] is not None and result[channel] != value:
                value = result[channel] if value is None else self.refuse(channel, TWO_VALUES)
            result[channel] = value
        return result

    def as_written(self, values: Mapping[str, Value | None], spellings: Mapping[str, str]) -> dict[str, Value | None]:
        """The values, with the device's own spelling of each number that goes to a text or coded channel."""
        written = dict(values)
        for name, spelling in spellings.items():
            if values.get(name) is not None and (channel := self._find(name)) and channel.value_type != "number":
                written[name] = spelling
        return written

    def check_panel(self, values: dict[str, Any], panel: Panel) -> None:
        """Refuse a panel's pressures if they are out of order, or those of a zeroed line."""
        systolic, diastolic, mean = panel.channels
        low, middle, high = values.get(diastolic), values.get(mean), values.get(systolic)
        if middle is None:
            is_sound = low is None or high is None or low <= high
        elif low is None or high is None:
            is_sound = (low is None or low <= middle) and (high is None or middle <= high)
        else:
            is_sound = low <= middle <= high and not (panel.loinc and middle < 20 and high - low < 10)
        if not is_sound:
            for channel in values.keys() & panel.channels:
                values[channel] = self.refuse(channel, PRESSURES_DISORDERED)

    def refuse(self, channel: str, cause: str) -> float | None:
        self._faults[f"{channel}: {cause}"] += 1
        self.causes[channel] = cause
        return None

    def _if_plain(self, values: Mapping[str, Any]) -> dict[str, Value | None] | None:
        """Normalise quickly what nearly all frames are: plausible numbers, each for another known channel."""
        known, result = self._known, {}
        try:
            for name, value in values.items():
                channel, low, high = known[name]
                if value is not None and not low <= value <= high:
                    return None
                result[channel] = value
        except (KeyError, TypeError):  # a new name, or a text
            return None
        return result if len(result) == len(values) else None

    def _text(self, value: Value, channel: Channel) -> Value | None:
        """The value of a text or coded channel. A device may give a code as a number."""
        text = " ".join(value.split()) if isinstance(value, str) else f"{value:.15g}"
        if not text:
            return None
        if len(text) > MAX_TEXT_LENGTH:
            return self.refuse(channel.name, TEXT_TOO_LONG)
        if channel.value_type == "coded":
            answer = channel.find_answer(text)
            return answer.value if answer else self.refuse(channel.name, UNKNOWN_ANSWER)
        return text if text.isprintable() else self.refuse(channel.name, NOT_TEXT)

    def _convert(self, value: float, spelling: str, channel: Channel) -> float | None:
        unit = channel.unit if spelling == channel.unit.ucum else find_unit(spelling)
        if not unit or not unit.converts_to(channel.unit):
            return self.refuse(channel.name, UNIT_REFUSED)
        return value if unit.ucum == channel.unit.ucum else round(unit.convert(value, channel.unit), channel.precision)

    def _look_up(self, name: str) -> Channel | None:
        return self._catalogue.find(self._rename.get(name.casefold(), name))

    def _learn(self, name: str, value: Value | None) -> _Known | None:
        channel = self._find(name)
        if channel is None or channel.kind == "waveform":
            if value is not None:  # else it is a label or a feature not fitted, and nothing is lost
                self._count_unmapped(name)
            return None
        known = _name_and_range(channel)
        if len(self._known) < MAX_NAMES:
            self._known[name] = known
        return known

    def _count_unmapped(self, name: str) -> None:
        shown = printable(name[:64])
        if shown in self.unmapped or len(self.unmapped) < MAX_NAMES:
            self.unmapped[shown] += 1
        else:
            self._faults["too many channel names"] += 1
