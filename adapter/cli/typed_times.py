"""Times as operators type them."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from adapter.core.errors import UsageError
from adapter.core.times import MINUTE, SECOND, instants_of, parse_duration, to_datetime, to_ms

_DAYS_BACK = {"today": 0, "yesterday": 1}
_TYPED = re.compile(
    r"(?:(?P<day>today|yesterday|\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d{8})(?:t|,? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?"
)


class TypedTime(NamedTuple):
    ms: int
    precision_ms: int
    """02:14 names a whole minute, and 02:14:00 a second."""
    has_date: bool = False
    day_is_guessed: bool = False


class _Ambiguous(Exception):
    pass


def parse_time(option: str, text: str, zone: tzinfo, now_ms: int) -> TypedTime:
    """In the site's zone unless it has an offset. A time of day is the last such, allowing for a fast watch."""
    words = " ".join(text.lower().split())
    try:
        if words == "now" or words.endswith(" ago"):
            return TypedTime(now_ms - (words != "now" and parse_duration(words.removesuffix(" ago"))), MINUTE)
        typed = _TYPED.fullmatch(words)
        if not typed or not (typed["minute"] or typed["half"]):
            raise ValueError
        moment = _moment(typed, zone, now_ms)
        instants = [to_ms(moment)] if moment.tzinfo else instants_of(moment, zone)
    except _Ambiguous:
        raise UsageError(f"{option}: {text!r} could have day or month first; write it as 2026-03-01 02:14") from None
    except (ValueError, OverflowError):
        examples = '02:14, "yesterday 02:14", "20m ago" or "2026-03-01 02:14"'
        raise UsageError(f"{option}: {text!r} is not a time; write {examples}") from None
    if len(instants) != 1:
        why = "comes twice" if instants else "does not exist"
        raise UsageError(f"{option}: {text} {why} in {zone}, as the clocks change; add an offset such as +01:00")
    has_date = typed["day"] not in (None, *_DAYS_BACK)
    return TypedTime(instants[0], SECOND if typed["second"] else MINUTE, has_date, day_is_guessed=not typed["day"])


def _moment(typed: re.Match[str], zone: tzinfo, now_ms: int) -> datetime:
    hour, offset = int(typed["hour"]), (typed["offset"] or "").replace("utc", "z").upper()
    if typed["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (typed["half"] == "p")
    of_day = time.fromisoformat(f"{hour:02}:{typed['minute'] or '00'}:{typed['second'] or '00'}{offset}")
    if typed["day"] in _DAYS_BACK:
        day = to_datetime(now_ms, of_day.tzinfo or zone).date() - timedelta(days=_DAYS_BACK[typed["day"]])
    elif typed["day"]:
        day = _date(typed["day"])
    else:
        soon = to_datetime(now_ms + MINUTE, of_day.tzinfo or zone)
        day = soon.date() - timedelta(days=of_day.replace(tzinfo=None) > soon.time())
    return datetime.combine(day, of_day)


def _date(text: str) -> date:
    if text.isdecimal():
        return date.fromisoformat(text)
    first, second, third = map(int, re.split(r"\D", text))
    if first > 999:
        return date(first, second, third)
    if third <= 999:
        raise ValueError
    if "." in text or first > 12 or first == second:  # with dots, the day comes first everywhere
        return date(third, second, first)
    if second <= 12:
        raise _Ambiguous
    return date(third, first, second)
