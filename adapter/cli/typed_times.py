"""Reads the times that operators type, as in `--since 02:14`."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from dateutil import parser

from adapter.core.errors import UsageError
from adapter.core.times import MINUTE, SECOND, instants_of, parse_duration, to_datetime, to_ms

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TYPED = re.compile(
    r"(?:(?:(?P<day>today|yesterday)"
    r"|(?P<date>[1-9]\d{3}(?:[-./]\d\d?[-./]\d\d?|\d{4})|(?P<year_last>\d\d?[-./]\d\d?[-./][1-9]\d{3})"
    rf"|(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )[1-9]\d{{3}}))"
    r"(?:(?P<iso>t)|,? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?"
)


class TypedTime(NamedTuple):
    ms: int
    precision_ms: int
    """02:14 names a whole minute, and 02:14:00 a second."""
    has_date: bool = False
    day_is_guessed: bool = False


def parse_time(option: str, text: str, zone: tzinfo, now_ms: int) -> TypedTime:
    """Read a time, in `zone` unless it has an offset. A time of day means the latest such, up to a minute ahead."""
    words = " ".join(text.lower().split())
    typed = _TYPED.fullmatch(words)
    if typed and (doubt := _ambiguity(typed)):
        raise UsageError(f"{option}: {text!r} {doubt}")
    try:
        if words == "now" or words.endswith(" ago"):
            return TypedTime(now_ms - (words != "now" and parse_duration(words.removesuffix(" ago"))), MINUTE)
        if not typed or not (1 <= int(typed["hour"]) <= 12 if typed["half"] else typed["minute"]):
            raise ValueError
        moment = _moment(typed, zone, now_ms)
        instants = [to_ms(moment)] if moment.tzinfo else instants_of(moment, zone)
    except (ValueError, OverflowError):
        examples = '02:14, "yesterday 02:14", "20m ago" or "2026-03-01 02:14"'
        raise UsageError(f"{option}: {text!r} is not a time; write {examples}") from None
    if len(instants) != 1:
        why = "comes twice" if instants else "does not exist"
        raise UsageError(f"{option}: {text} {why} in {zone}, as the clocks change; add an offset such as +01:00")
    has_date, has_day = bool(typed["date"]), bool(typed["date"] or typed["day"])
    return TypedTime(instants[0], SECOND if typed["second"] else MINUTE, has_date, day_is_guessed=not has_day)


def _ambiguity(typed: re.Match[str]) -> str:
    """Why the text has two meanings, and what to write instead; empty if it has one."""
    if typed["year_last"] and "." not in typed["date"]:  # with dots, the day comes first everywhere
        first, second, _ = map(int, re.split(r"\D", typed["date"]))
        if first != second and max(first, second) <= 12:
            return "could have day or month first; write it as 2026-03-01 02:14"
    is_full_timestamp = typed["date"] and (typed["iso"] or typed["second"])
    if (typed["minute"] or typed["half"]) and (typed["offset"] or "").startswith("-") and not is_full_timestamp:
        return (
            "looks like a period; give one time (`patient assign` takes a period as --since 01:00 --until 01:20). "
            "Write an offset from UTC as in 2026-03-01T01:00-05:00"
        )
    return ""


def _moment(typed: re.Match[str], zone: tzinfo, now_ms: int) -> datetime:
    half, offset = f"{typed['half']}m" if typed["half"] else "", (typed["offset"] or "").upper()
    text = f"{typed['date'] or ''} {typed['hour']}:{typed['minute'] or '00'}:{typed['second'] or '00'} {half} {offset}"
    moment = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=bool(typed["year_last"]), tzinfos=lambda _, s: s)
    if typed["date"]:
        return moment
    now = to_datetime(now_ms if typed["day"] else now_ms + MINUTE, moment.tzinfo or zone)
    is_yesterday = typed["day"] == "yesterday" if typed["day"] else moment.time() > now.time()
    return datetime.combine(now.date() - timedelta(days=is_yesterday), moment.timetz())
