"""Beds and times as operators type them."""

import re
from datetime import datetime, time, timedelta, tzinfo

from adapter.beds import normal_bed
from adapter.config.file import Config
from adapter.config.site import has_bed
from adapter.errors import UsageError, suggest
from adapter.times import instants_of, to_datetime, to_ms


def known_bed(config: Config, text: str) -> str:
    bed, beds = normal_bed(text), sorted({device.bed for device in config.devices.values()})
    if not has_bed(config, bed):
        hint = suggest(bed, beds) or f"; the beds are {', '.join(beds) or 'none'}"
        raise UsageError(f"no configured device is at bed {bed!r}{hint}")
    return bed


def parse_time(option: str, text: str, zone: tzinfo, now_ms: int) -> int:
    """ISO 8601, in the site's time zone unless it has an offset; or a time of day, meaning the last such one."""
    text = text.strip().upper()
    try:
        if re.match(r"\d\d?:", text):
            of_day, now = time.fromisoformat(text if text[2] == ":" else f"0{text}"), to_datetime(now_ms, zone)
            now = now.astimezone(of_day.tzinfo or zone)
            moment = datetime.combine(now.date(), of_day) - timedelta(days=of_day.replace(tzinfo=None) > now.time())
        else:
            moment = datetime.fromisoformat(text)
    except (ValueError, IndexError):
        raise UsageError(f"{option}: {text!r} is not a time; write 02:14 or 2026-03-01T02:14") from None
    instants = [to_ms(moment)] if moment.tzinfo else instants_of(moment, zone)
    if len(instants) != 1:
        why = "comes twice" if instants else "does not exist"
        raise UsageError(f"{option}: {text} {why} in {zone}, as the clocks change; add an offset such as +01:00")
    return instants[0]
