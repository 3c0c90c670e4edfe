"""What each column of a recording holds: a channel in some unit, the time, or nothing that is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.errors import UsageError, suggest
from adapter.core.numbers import values_by_decimal_mark
from adapter.core.tables import Table, fold, quoted
from adapter.core.units import Unit, find_unit
from adapter.replay.exports import Export, export_with
from adapter.replay.notation import time_unit

TIME, DATE, IGNORE = "time", "date", "ignore"
SAMPLED_ROWS = 1000
_ROLES = {
    **dict.fromkeys(("time", "t", "timestamp", "datetime", "dateandtime", "timeofday", "clock"), TIME),
    **dict.fromkeys(("elapsed", "elapsedtime", "timeanddate", "charttime"), TIME),
    "date": DATE,
}
_WITH_UNIT = re.compile(r"(.+?) ?[(\[{](.*)[)\]}]")
_WITH_BARE_UNIT = re.compile(r"(.+?)(?:[ _,/]+(?:in )?|(?=%))([^ _,]+)")


@dataclass(frozen=True, slots=True)
class Column:
    index: int
    header: str
    role: str
    """A channel's name, TIME or DATE."""
    unit: str

    @property
    def name(self) -> str:
        return quoted(self.header) if self.header else f"column {self.index + 1}"

    def option(self, target: str) -> str:
        """The `--column` option for this column. It uses the number, since a header may be empty or repeated."""
        return f'--column "{self.index + 1}={target}"'


class Columns:
    """Finds each column's role. `chosen` maps a header or a number from 1 to a channel, `time`, `date` or `ignore`."""

    def __init__(self, catalogue: Catalogue, chosen: Mapping[str, str]) -> None:
        self._catalogue = catalogue
        self._chosen = {header: self._target(header, target) for header, target in chosen.items()}

    def knows(self, header: str) -> bool:
        is_chosen = not header.isdigit() and fold(header) in map(fold, self._chosen)
        return is_chosen or bool(self._meaning(header) or export_with([header]))

    def of(self, table: Table, export: Export | None) -> dict[str, Column]:
        """The table's columns by role. A chosen column wins, then a known export's, then one with the role's name."""
        chosen = {_index_of(header, table): target for header, target in self._chosen.items()}
        if export:
            self._add_from_export(chosen, export, table)
        taken = {role for role, _ in chosen.values()}
        columns: dict[str, Column] = {}
        for index, header in enumerate(table.header):
            role, unit = chosen.get(index) or self._meaning(header) or (IGNORE, "")
            if role == IGNORE or (index not in chosen and (role in taken or self._is_misnamed(role, index, table))):
                continue
            column = Column(index, header, role, unit or self._stated_unit(header, role))
            if (first := columns.setdefault(role, column)) is not column:
                raise table.error(
                    table.header_row,
                    f"two columns for {role}, {first.name} and {column.name}; "
                    f"choose one with {first.option(role)} or {column.option(role)}",
                )
        return columns

    def not_considered(self, indices: list[int], table: Table) -> list[int]:
        """Those of the unread columns that the user has not decided on. Whoever names a channel has looked at all."""
        if any(role in self._catalogue for role, _ in self._chosen.values()):
            return []
        named = {_index_of(header, table) for header in self._chosen}
        return [index for index in indices if index not in named]

    def _add_from_export(self, chosen: dict[int, tuple[str, str]], export: Export, table: Table) -> None:
        for channel in (export.channels.keys() & {*self._catalogue, TIME}) - {role for role, _ in chosen.values()}:
            if indices := [index for index in export.candidates(channel, table.header) if index not in chosen]:
                chosen[_first_with_values(indices, table)] = channel, ""
        for index, header in enumerate(table.header):
            if export.ignores(header):
                chosen.setdefault(index, (IGNORE, ""))

    def _is_misnamed(self, role: str, index: int, table: Table) -> bool:
        """Whether a column has a coded channel's name but holds numbers, as `Oxygen` may hold a saturation."""
        is_coded = role in self._catalogue and self._catalogue[role].value_type == "coded"
        return is_coded and holds_numbers(index, table)

    def _target(self, header: str, target: str) -> tuple[str, str]:
        if fold(target) == IGNORE:
            return IGNORE, ""
        if meaning := self._meaning(target):
            return meaning
        numerics = [name for name, channel in self._catalogue.items() if channel.kind != "waveform"]
        raise UsageError(
            f"--column {quoted(header)}: {quoted(target)} is no numeric channel{suggest(target, numerics)}"
        )

    def _meaning(self, header: str) -> tuple[str, str] | None:
        """The role and the unit in `SpO2`, `Temp [F]`, `hr_bpm` or `Seconds`."""
        header = normalize("NFKC", header).strip("#' ")
        if role := self._role(header):
            return role, ""
        if (match := _WITH_UNIT.fullmatch(header)) and (role := self._role(match[1])):
            return role, match[2].strip()
        if (match := _WITH_BARE_UNIT.fullmatch(header)) and self._fits(match[2], role := self._role(match[1])):
            return role, match[2]
        return (TIME, header) if fold(header) in ("seconds", "sec", "secs", "milliseconds", "minutes") else None

    def _role(self, name: str) -> str:
        channel = self._catalogue.find(re.sub(r"[().]", "", name))
        return channel.name if channel and channel.kind != "waveform" else _ROLES.get(fold(name), "")

    def _fits(self, unit: str, role: str) -> bool:
        if role in self._catalogue:
            return unit != "1" and unit_for(self._catalogue[role], unit) is not None  # `SpO2 1` is a device's number
        return role == TIME and (time_unit(unit) is not None or fold(unit) == "utc")

    def _stated_unit(self, header: str, role: str) -> str:
        """The unit in the header of a column whose role `--column` gave; empty if there is none."""
        if self._role(header := normalize("NFKC", header)):
            return ""
        if match := _WITH_UNIT.fullmatch(header):
            return match[2].strip()
        last_word = re.split(r"[ _,]|(?=%)", header)[-1]
        is_unit = self._fits(last_word, role) or (find_unit(last_word) and last_word != "1")
        return last_word if is_unit and last_word != header else ""


def unit_for(channel: Channel, spelling: str) -> Unit | None:
    """The unit so spelled, if it converts to the channel's. No spelling means the channel's own."""
    unit = channel.unit if spelling.casefold() in ("", channel.unit.ucum.casefold()) else find_unit(spelling)
    return unit if unit and unit.converts_to(channel.unit) else None


def holds_numbers(index: int, table: Table) -> bool:
    """Whether one of the column's first cells is a number."""
    return any(values_by_decimal_mark(cells[index]) for _, cells in islice(table, SAMPLED_ROWS))


def _first_with_values(indices: list[int], table: Table) -> int:
    """The first of these columns that has a number. An export also has columns for probes never attached."""
    filled = (index for index in indices if any(cells[index][-1:].isdigit() for _, cells in table))
    return next(filled, indices[0]) if len(indices) > 1 else indices[0]


def _index_of(header: str, table: Table) -> int:
    if header in map(str, range(1, len(table.header) + 1)):
        return int(header) - 1
    for same in (str.strip, fold):
        indices = [index for index, name in enumerate(table.header) if name and same(name) == same(header)]
        if len(indices) > 1:
            raise table.error(table.header_row, f"--column: several columns are {quoted(header)}; give one's number")
        if indices:
            return indices[0]
    raise table.error(table.header_row, f"--column: no column {quoted(header)}{suggest(header, table.header)}")
