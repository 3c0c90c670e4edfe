"""Reads and writes a recording's times in its own notation: numbers, times of day, or dates with a time."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, tzinfo
from enum import StrEnum
from typing import Protocol

from dateutil import parser

from adapter.core.tables import fold, quoted
from adapter.core.times import DAY, HOUR, MINUTE, SECOND, instants_of, to_iso, to_ms

Time = int | float | str

_UNITS = {
    spelling: size
    for size, spellings in {
        1e-6: "ns",
        1e-3: "us μs",
        1: "ms msec millis millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "min mins minute minutes mmss",
        HOUR: "h hour hours hhmm",
        DAY: "d day days",
    }.items()
    for spelling in spellings.split()
}
# The years 2000 to 2099, which tell the unit of an epoch time from its size.
_EPOCH_MS = 946_684_800_000, 4_102_444_800_000
_SPREADSHEET_DAYS = 36_526, 73_051
_LONGEST_MS = 10**13

_CLOCK = re.compile(r"(\d{1,5}):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?\s*(?:([ap])\.?m\.?|z|utc)?", re.IGNORECASE)
_COMPACT = re.compile(r"(?:19|2\d)\d\d[01]\d[0-3]\d[T ]?[0-2]\d[0-5]\d(?:[0-5]\d(?:\.\d+)?)?(?:Z|[+-]\d{4})?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_YEARLESS_DATE = re.compile(r"\d\d?[/.-]\d\d?[.,]?\s")


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class UnitNeeded(ValueError):
    """The unit of the times is unclear; `units` are the likely ones."""

    def __init__(self, cause: str, *units: str) -> None:
        super().__init__(cause)
        self.units = units


class Notation(Protocol):
    def read(self, cell: str, previous_ms: int | None) -> int:
        """Milliseconds from the notation's zero. Raises ValueError with the cause."""

    def write(self, time_ms: int) -> Time: ...


def time_unit(spelling: str) -> float | None:
    """The length of a unit such as `min` in milliseconds; None if it is no unit of time."""
    return _UNITS.get(fold(spelling))


def is_timestamp(cell: str) -> bool:
    return ":" in cell or bool(_COMPACT.fullmatch(cell))


class Numbers:
    """Times as numbers, from any zero. Without a unit they are seconds, unless their size shows a finer epoch time."""

    def __init__(self, first_cells: list[str], unit: str, number: Callable[[str], float]) -> None:
        self._number = number
        first = number(first_cells[0])
        if unit and not time_unit(unit) and fold(unit) not in ("utc", "epoch", "unix"):
            raise UnitNeeded(f"{quoted(unit)} is no unit of time", "s", "ms", "min")
        epoch_units = (size for size in (1, 1e-3, 1e-6) if _EPOCH_MS[0] <= first * size < _EPOCH_MS[1])
        self._unit_ms = time_unit(unit) or next(epoch_units, SECOND)
        may_be_days = not time_unit(unit) and _SPREADSHEET_DAYS[0] <= first < _SPREADSHEET_DAYS[1]
        if may_be_days and 0 < number(first_cells[-1]) - first <= 0.05:
            raise UnitNeeded(f"{quoted(first_cells[0])} can be a spreadsheet's count of days, or seconds", "d", "s")

    def read(self, cell: str, previous_ms: int | None) -> int:
        if abs(time_ms := self._number(cell) * self._unit_ms) > _LONGEST_MS:
            raise ValueError(f"{quoted(cell)} is too large for a time")
        return round(time_ms)

    def write(self, time_ms: int) -> Time:
        time = time_ms / self._unit_ms
        return int(time) if time.is_integer() else time


class TimesOfDay:
    """Times of day, which may pass midnight, or elapsed hours, minutes and seconds."""

    def __init__(self, unit: str) -> None:
        self._leading_ms = time_unit(unit)

    @staticmethod
    def suits(cell: str) -> bool:
        return bool(_CLOCK.fullmatch(cell))

    def read(self, cell: str, previous_ms: int | None) -> int:
        if not (match := _CLOCK.fullmatch(cell)):
            raise ValueError(f"{quoted(cell)} is not a time of day, as the first row's is")
        first, second, third, fraction, half_day = match.groups("")
        hours, minutes, seconds, turn_ms = int(first), int(second), int(third or 0), DAY
        if half_day:
            hours = hours % 12 + 12 * (half_day.lower() == "p")
        elif not third and (fraction or self._leading_ms == MINUTE):
            hours, minutes, seconds, turn_ms = 0, hours, minutes, HOUR
        elif not third and self._leading_ms != HOUR:
            raise UnitNeeded(f"{quoted(cell)} can be hours and minutes, or minutes and seconds", "hh:mm", "mm:ss")
        time_ms = hours * HOUR + minutes * MINUTE + round((seconds + float(f"0.{fraction[1:]}")) * SECOND)
        # A long way back is the clock's next turn; a short way back is a fault in the file.
        turns = 0 if previous_ms is None else max(0, round((previous_ms - time_ms) / turn_ms))
        return time_ms + turns * turn_ms

    def write(self, time_ms: int) -> Time:
        return to_iso(time_ms)[len("1970-01-01T") : -len("+00:00")]


class Timestamps:
    """Dates with a time of day. Those without an offset are in `zone`."""

    def __init__(self, order: DateOrder | None, zone: tzinfo) -> None:
        self._order, self._zone = order, zone

    def read(self, cell: str, previous_ms: int | None) -> int:
        moment = self._moment(cell)
        if moment.tzinfo:
            return to_ms(moment)
        if not (instants := instants_of(moment, self._zone)):
            raise ValueError(f"{quoted(cell)} does not exist in {self._zone}, whose clocks go forward then")
        return next((instant for instant in instants if previous_ms is None or instant >= previous_ms), instants[0])

    def write(self, time_ms: int) -> Time:
        return to_iso(time_ms, self._zone)

    def _moment(self, cell: str) -> datetime:
        if _YEARLESS_DATE.match(cell):
            raise ValueError(f"{quoted(cell)} has no year, so day and month cannot be told apart")
        with suppress(ValueError, OverflowError):
            if is_timestamp(cell) and len(cell) < 100 and not TimesOfDay.suits(cell):
                text = _NUMERIC_DATE.sub(self._iso_date, cell.upper(), count=1)
                text = re.sub(r"^(\d{4}-?\d\d-?\d\d)[_,:]", r"\1 ", text)  # as in 2026-03-01_02:14
                # Left to itself, dateutil reads GMT+2 as two hours west, and knows the zone names of this machine.
                text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text)
                return parser.parse(text, default=datetime(2000, 1, 1), tzinfos=lambda _, offset: offset)
        raise ValueError(f"{quoted(cell)} is not a date with a time of day")

    def _iso_date(self, match: re.Match[str]) -> str:
        part = dict(zip(self._order or "", map(int, match.group(1, 3, 4)), strict=True))
        return datetime(part["y"] + 2000 * (part["y"] < 100), part["m"], part["d"]).date().isoformat()


def date_order(cells: Iterable[str]) -> DateOrder | None:
    """The order of day and month, from the first date that shows it. None if the dates need none."""
    doubtful = ""
    for cell in cells:
        if not (match := _NUMERIC_DATE.search(cell)):
            break
        first, separator, second, last = match.groups()
        year_may_lead = separator == "-" and len(last) == 2
        if int(second) > 12:
            return DateOrder.MDY
        if not year_may_lead and (separator == "." or int(first) > 12):
            return DateOrder.DMY
        doubtful = doubtful or match[0]
    if doubtful:
        raise ValueError(f"the date {quoted(doubtful)} is ambiguous; give --date-order dmy, mdy or ymd")
    return None
