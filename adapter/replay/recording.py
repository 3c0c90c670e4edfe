"""A recording of one patient: a CSV file with a time and some channels in each row."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from adapter.core.catalogue import Catalogue
from adapter.core.errors import UsageError
from adapter.core.model import Value
from adapter.core.numbers import AmbiguousNumber
from adapter.core.tables import MEGABYTE, Table, fold, quoted
from adapter.core.units import Unit
from adapter.replay import notation
from adapter.replay.columns import DATE, TIME, Column, Columns, holds_numbers, unit_for
from adapter.replay.exports import export_with
from adapter.replay.notation import DateOrder, Notation, Numbers, Time, TimesOfDay, Timestamps, UnitNeeded

MAX_BYTES = 500 * MEGABYTE
MAX_ROWS_AT_ONE_TIME = 10

_NO_VALUE = re.compile(r"[-+]?(?:nan|inf|infinity)|#?n/?[av]|n\.a\.|null|none|nil|missing|[-\u2013\u2014?.*]+", re.I)
_NUMBER_AND_UNIT = re.compile(r"(.*\d)\s*([^\d\s.,].*)")
_PATIENT_COLUMN = re.compile(r"(?:bed|patient|subject|case|stay)(?:id|no|number|name)?|mrn")


class Row(NamedTuple):
    offset_ms: int
    """The time since the first row."""
    time: Time
    """The time in the recording's own notation."""
    values: dict[str, Value | None]
    """The values by channel, in catalogue units. An empty cell is left out; a no-value mark such as NaN is None."""


class Recording:
    """The rows of a recording, read again by each iteration. Anything unreadable or ambiguous raises UsageError."""

    def __init__(
        self,
        path: Path,
        catalogue: Catalogue,
        columns: Mapping[str, str] = {},
        date_order: DateOrder | None = None,
        decimal_mark: str = "",
        zone: tzinfo = UTC,
    ) -> None:
        meanings = Columns(catalogue, columns)
        self.table = Table(path, meanings.knows, MAX_BYTES, decimal_mark)
        self._catalogue = catalogue
        self._export = export_with(self.table.header)
        found = meanings.of(self.table, self._export)
        unread = [index for index in range(len(self.table.header)) if index not in {c.index for c in found.values()}]
        self._patient_columns = [index for index in unread if _PATIENT_COLUMN.fullmatch(fold(self.table.header[index]))]
        self.unmapped = self._names_of(unread)
        """The columns that are not read."""
        self.unknown_numbers = [
            self.table.header[index] or f"column {index + 1}"
            for index in (() if self._export else meanings.not_considered(unread, self.table))
            if index not in self._patient_columns and holds_numbers(index, self.table)
        ]
        """Those of them that might be a vital sign under a name that is not known."""
        self._heading_rows = self.table.header_row
        found = self._with_units_row(found)
        self._times = [found.pop(role) for role in (DATE, TIME) if role in found]
        self._check_found(found)
        self.channels = list(found)
        self._columns = [(column, self._unit_of(column)) for column in found.values()]
        if self._export and self._export.day_first:
            date_order = date_order or DateOrder.DMY
        self._notation, self._first_ms = self._find_notation(date_order, zone)

    def __iter__(self) -> Iterator[Row]:
        empty = ("nan", "NaN") if self._export and self._export.nan_is_empty else ()
        for row, offset_ms, time, cells in self._timed_rows():
            values = {
                column.role: self._value(row, column, unit, cell)
                for column, unit in self._columns
                if (cell := cells[column.index]) and cell not in empty
            }
            yield Row(offset_ms, time, values)

    def times_at(self, offsets_ms: Collection[int]) -> dict[int, Time]:
        """The times in the recording's notation, spelled exactly as in the file where a row has that time."""
        times = {offset_ms: self._notation.write(self._first_ms + offset_ms) for offset_ms in offsets_ms}
        if times and not isinstance(self._notation, Numbers):
            times |= {offset_ms: time for _, offset_ms, time, _ in self._timed_rows() if offset_ms in times}
        return times

    def _names_of(self, indices: list[int]) -> list[str]:
        """The names of these columns, leaving out any with neither a name nor values."""
        header, sample = self.table.header, [cells for _, cells in islice(self.table, 100)]
        used = (index for index in indices if header[index] or any(cells[index] for cells in sample))
        return [header[index] or f"column {index + 1}" for index in used]

    def _with_units_row(self, found: dict[str, Column]) -> dict[str, Column]:
        """Add the units from a row of their own below the names, which some exports have."""
        row, cells = next(iter(self.table), (0, []))
        units = {role: cells[column.index].strip("'[]()") for role, column in found.items() if cells}
        of_values = [unit for role, unit in units.items() if role in self._catalogue]
        has_time = re.search(r"\d", units.get(TIME, units.get(DATE, "")))
        if has_time or not any(of_values) or any(re.fullmatch(r"[\d.,+-]*\d", unit) for unit in of_values):
            return found
        self._heading_rows = row
        return {role: replace(column, unit=column.unit or units[role].strip("-")) for role, column in found.items()}

    def _check_found(self, channels: Mapping[str, Column]) -> None:
        if not self._times or not channels:
            lacking, target = ("a known channel", "spo2") if self._times else ("the time", "time")
            names = ", ".join(map(quoted, self.table.header[:12])) + ", ..." * (len(self.table.header) > 12)
            raise self.table.error(
                self.table.header_row,
                f"no column for {lacking} among {names}; name one by its header or number, as in --column 1={target}",
            )
        if self._times[-1].header[:1].isdigit():
            raise self.table.error(self.table.header_row, "values without a header; add a row of names above them")

    def _unit_of(self, column: Column) -> Unit:
        channel = self._catalogue[column.role]
        if unit := unit_for(channel, column.unit):
            return unit
        raise self.table.error(
            self._heading_rows,
            f"{column.name}: {quoted(column.unit)} is no unit that converts to {channel.unit.label}; "
            f"state the unit with {column.option(f'{channel.name} [UNIT]')}, or give {column.option('ignore')}",
        )

    def _find_notation(self, order: DateOrder | None, zone: tzinfo) -> tuple[Notation, int]:
        if not (first := list(islice(self._rows(), 2))):
            raise UsageError(f"{self.table.path}: no rows below the header")
        (row, cell, _), unit = first[0], self._times[-1].unit
        found: Notation
        try:
            if TimesOfDay.suits(cell):
                found = TimesOfDay(unit)
            elif notation.is_timestamp(cell):
                found = Timestamps(order or notation.date_order(time for _, time, _ in self._rows()), zone)
            else:
                found = Numbers([time for _, time, _ in first], unit, self.table.number)
            return found, found.read(cell, None)
        except ValueError as error:
            raise self._error(row, self._times[-1], error) from None

    def _rows(self) -> Iterator[tuple[int, str, list[str]]]:
        """The rows with a time or a value. Any other is a remark, such as a logger's closing line."""
        for row, cells in self.table:
            time = " ".join(cells[column.index] for column in self._times).strip("'[] ")
            is_remark = not any(cells[column.index] for column, _ in self._columns) and not time[:1].isdigit()
            if row <= self._heading_rows or is_remark or cells[0].startswith("# "):
                continue
            if self.table.is_cut_off:
                raise self.table.error(row, "the file ends in the middle of this row; delete or complete it")
            if not cells[self._times[-1].index]:
                raise self.table.error(row, "the time is missing")
            yield row, time, cells

    def _timed_rows(self) -> Iterator[tuple[int, int, Time, list[str]]]:
        previous_ms, repeats, patients = None, 0, dict[int, str]()
        for row, cell, cells in self._rows():
            for index in self._patient_columns:  # before the time, which goes back where the next patient starts
                if cells[index] and patients.setdefault(index, cells[index]) != cells[index]:
                    raise self.table.error(row, f"{quoted(self.table.header[index])} changes; use one file a patient")
            try:
                time_ms = self._notation.read(cell, previous_ms)
                repeats = repeats + 1 if time_ms == previous_ms else 0
                if previous_ms is not None and time_ms < previous_ms:
                    hint = ", or give --timezone if the clocks went back" * isinstance(self._notation, Timestamps)
                    raise ValueError(f"{quoted(cell)} is earlier than the row above; sort the rows, oldest first{hint}")
                if repeats >= MAX_ROWS_AT_ONE_TIME:
                    raise ValueError(f"over {repeats} rows have the time {quoted(cell)}; save times with all digits")
            except ValueError as error:
                raise self._error(row, self._times[-1], error) from None
            previous_ms = time_ms
            time = self._notation.write(time_ms) if isinstance(self._notation, Numbers) else cell
            yield row, time_ms - self._first_ms, time, cells

    def _value(self, row: int, column: Column, unit: Unit, cell: str) -> Value | None:
        channel = self._catalogue[column.role]
        if channel.value_type != "number":
            return None if _NO_VALUE.fullmatch(cell) and not channel.find_answer(cell) else cell
        if not cell[-1].isdigit():
            if _NO_VALUE.fullmatch(cell):
                return None
            if (match := _NUMBER_AND_UNIT.fullmatch(cell[:60])) and (own := unit_for(channel, match[2])):
                cell, unit = match[1], own
        try:
            value = self.table.number(cell)
        except ValueError as error:
            raise self._error(row, column, error) from None
        return value if unit.ucum == channel.unit.ucum else round(unit.convert(value, channel.unit), channel.precision)

    def _error(self, row: int, column: Column, error: ValueError) -> UsageError:
        if isinstance(error, UsageError):
            return error
        remedy = ""
        if isinstance(error, AmbiguousNumber):
            remedy = '; give --decimal-mark "." or ","'
        elif isinstance(error, UnitNeeded):
            remedy = "; give " + " or ".join(column.option(f"time [{unit}]") for unit in error.units)
        return self.table.error(row, f"{column.name}: {error}{remedy}")
