"""Names for what a monitor measures and announces."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import count

from adapter.driver import Readings, Value, shipped_table

_FIXED_NAMES = [
    (row["fixed"], row["sources"].split(), row["parts"].split() or [""], row["source_keeps_its_name"] == "yes")
    for row in shipped_table("devices/monitor-fixed-names.csv")
]
# `perf_number` is the catalogue's alias for `perf`. Sites have given that name channels and `rename` entries.
_PERFUSION = {("perf", "1"): "perf_number", ("perf", "%"): "pi"}
_VALUE_AND_LIMIT = re.compile(r"-?\d[\d.,]*\s*([<>])\s*-?\d[\d.,]*")


class Numerics:
    """Gathers the numbers of one poll or record."""

    def __init__(self) -> None:
        self.values: dict[str, Value | None] = {}
        self.units: dict[str, str] = {}

    def set(self, channel: str, value: Value | None, unit: str) -> None:
        self.values[channel], self.units[channel] = value, unit

    def add(self, channel: str, value: float | None, unit: str) -> None:
        """Adds a value, under another name if the channel is taken: a second sensor never overwrites the first."""
        self.set(unused_name(channel, self.values), value, unit)

    def readings(
        self, time: datetime | None, *, measured: datetime | None = None, new: bool = False, demo: bool = False
    ) -> Readings:
        for fixed, sources, parts, source_keeps_its_name in _FIXED_NAMES:
            source = self._first_working([fixed, *sources], parts)
            if source in (None, fixed):
                continue
            for part in parts:
                if (name := f"{source}{part}") in self.values:
                    self.set(fixed + part, self.values[name], self.units[name])
                    if not source_keeps_its_name:
                        del self.values[name], self.units[name]
        names = {channel: name_in_unit(channel, unit) for channel, unit in self.units.items()}
        values = {names[channel]: value for channel, value in self.values.items()}
        return Readings(values, dict(zip(names.values(), self.units.values(), strict=True)), time, measured, new, demo)

    def _first_working(self, sources: list[str], parts: list[str]) -> str | None:
        """The first source with a value. A pressure's parts are chosen together, so two lines are never mixed."""
        present = [source for source in sources if any(source + part in self.values for part in parts)]
        working = [source for source in present if any(self.values.get(source + part) is not None for part in parts)]
        return next(iter(working or present), None)


def name_in_unit(channel: str, unit: str) -> str:
    """The channel's name for this unit: ST in mm is not the catalogue's ST in mV, and a perfusion in % is `pi`."""
    if channel.startswith("st_") and unit == "mm" and not channel.endswith("_mm"):
        return f"{channel}_mm"
    return _PERFUSION.get((channel, unit), channel)


def with_derived_names(channels: Iterable[str]) -> set[str]:
    """These channels, and every other name under which `Numerics` may give their values."""
    names = set(channels)
    for fixed, sources, parts, _ in _FIXED_NAMES:
        names |= {fixed + part for source in sources for part in parts if source + part in names}
    return names | {name_in_unit(name, unit) for name in names for unit in ("mm", "1", "%")}


def unused_name(channel: str, taken: Collection[str]) -> str:
    if channel not in taken:
        return channel
    return next(name for number in count(2) if (name := f"{channel}_{number}") not in taken)


def alarm_text(shown: str) -> str:
    """One printable line, free of the patient's value: `**HR 131>120` becomes `HR high`."""
    text = _VALUE_AND_LIMIT.sub(lambda match: " high " if match[1] == ">" else " low ", shown.partition("\0")[0])
    text = "".join(letter if letter.isprintable() else " " for letter in unicodedata.normalize("NFKC", text))
    return " ".join(text.split()).strip("*! ")
