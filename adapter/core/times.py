"""Reads and writes times and durations. In the daemon both are whole milliseconds, times since the epoch."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
FOREVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}
_DURATION = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(text: object) -> int:
    match = _DURATION.fullmatch(text.lower()) if isinstance(text, str) else None
    if not match or match[2] not in _UNITS:
        raise ValueError(f'{text!r} is not a duration; write a string such as "500ms", "15s", "2m", "1h" or "7d"')
    return round(float(match[1]) * _UNITS[match[2]])


def format_duration(ms: float) -> str:
    """A rough length for people, such as `45 s` or `3 h`."""
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if abs(ms) >= 2 * size:
            return f"{round(ms / size)} {unit}"
    return f"{round(ms / SECOND)} s" if abs(ms) >= SECOND or not ms else f"{round(ms)} ms"


def to_ms(moment: datetime) -> int:
    """The instant of a datetime that has an offset."""
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def to_datetime(time_ms: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(milliseconds=time_ms)).astimezone(zone)


def to_iso(time_ms: int, zone: tzinfo = UTC) -> str:
    return to_datetime(time_ms, zone).isoformat(timespec="milliseconds" if time_ms % SECOND else "seconds")


def instants_of(local: datetime, zone: tzinfo) -> list[int]:
    """The instants that a local time can mean: usually one, but two or none when the clocks change."""
    first, second = (to_ms(local.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    return [] if first > second else sorted({first, second})
