"""Reads a payload's time. A payload whose time is unreadable is skipped, since it might be hours old."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from adapter.driver import DeviceTime
from device_drivers.toolbox.numbers import number_in

# Outside these years a time is an uptime or a clock that was never set. They also tell seconds from milliseconds.
_YEARS = range(2000, 2100)
_FIRST_SECOND, _END_SECOND = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (_YEARS.start, _YEARS.stop))
_HAS_TIME_OF_DAY = re.compile(r"\d[T ]\d\d:?\d\d")


class Unreadable(Exception):
    """Input that is skipped; the text is the fault's cause."""


def read_time(raw: object, formats: Sequence[str] = (), utc: bool = False) -> DeviceTime:
    """Read a time in one of the site's `formats`; without any, as an epoch number or in ISO 8601."""
    if not formats and (number := raw if isinstance(raw, float) else number_in(raw)) is not None:
        return _epoch_ms(number)
    moment = _moment(str(raw).strip(), formats)
    if moment.year not in _YEARS:
        raise Unreadable("implausible time")
    return moment.replace(tzinfo=UTC) if utc and not moment.tzinfo else moment


def _epoch_ms(number: float) -> int:
    if _FIRST_SECOND <= number < _END_SECOND:
        return round(number * 1000)
    if _FIRST_SECOND <= number / 1000 < _END_SECOND:
        return round(number)
    raise Unreadable("implausible time")


def _moment(text: str, formats: Sequence[str]) -> datetime:
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    if not formats and _HAS_TIME_OF_DAY.search(text := text.upper()):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise Unreadable("unreadable time")
