"""The payloads of responses. Records are cut by position, and a payload of the wrong shape is refused whole."""

import re
from datetime import datetime
from functools import cache
from typing import Any, Literal, NamedTuple, cast

from adapter.driver import Alarm, DeviceKind, Priority, Readings, Value, shipped_table
from device_drivers.draeger_medibus.framing import Code

Variant = Literal["classic", "x"]
Standby = Literal["", "ventilator standby", "device standby"]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_IDENTITY = re.compile(r"(\d{4})'(.*)'")
_CLOCK = re.compile(r" ?(\d\d?):(\d\d)(?::(\d\d))? ?([ \d]\d)-([A-Z]{3})-(\d\d)")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH_NUMBERS = {name: month for month, name in enumerate(MONTHS, 1)} | {"MAI": 5, "OKT": 10, "DEZ": 12}
_MODELS = {row["id"]: row for row in shipped_table("devices/draeger-models.csv")}
_TEXT = "([0-9A-F]{2})[^\x03]([^\x03]*)\x03"
_STANDBY_TEXTS = ("1E", "54")
_MODE_TEXTS = ("01", "06", "0A", "0E", "2B")
_PATIENT_SIZE_TEXTS = ("20", "21")
_ALARMS = {(row["request"], row["code"], row["phrase"]): row for row in shipped_table("devices/draeger-alarms.csv")}


class Malformed(ValueError):
    pass


class Quantity(NamedTuple):
    channel: str
    """Empty for a code whose value only looks like a number."""
    unit: str
    breathing: bool
    """Measured by the ventilator, and so meaningless while that is in standby."""


def records(payload: bytes, pattern: str) -> list[Any]:
    """The groups of `pattern`, which must repeat from the payload's start to its end."""
    text = payload.decode("ascii")
    if not re.fullmatch(f"(?:{pattern})*", text):
        raise Malformed
    return re.findall(pattern, text)


def number(text: str) -> float | None:
    """Reads a number. Spaces may stand on either side, and between the sign and the digits."""
    text = re.sub(r"^- +", "-", text.strip())
    return float(text) if _NUMBER.fullmatch(text) else None


def identity(payload: bytes) -> tuple[str | None, Variant | None, DeviceKind | None]:
    """The device's name, and the variant and kind that its id stands for."""
    if not (match := _IDENTITY.match(payload.decode("ascii"))):
        return None, None, None
    model = _MODELS.get(match[1], {})
    return match[2].strip(), cast(Variant | None, model.get("variant")), cast(DeviceKind | None, model.get("kind"))


def numerics(request: int, payload: bytes, variant: Variant | None, standby: Standby = "") -> Readings:
    """Measured values or settings. Where two codes give one channel, the first in the table with a value has it."""
    is_setting = request == Code.SETTINGS
    texts = dict(records(payload, r"([0-9A-F]{2})(.{5})" if is_setting else r"([0-9A-F]{2})(.{4})"))
    known = _quantities(request, variant)
    unknown = {code: Quantity(f"medibus_{request:x}_{code.lower()}", "", False) for code in texts if code not in known}
    values: dict[str, float | None] = {}
    units = {}
    for code, (channel, unit, breathing) in (known | unknown).items():
        if code in texts and channel and values.get(channel) is None:
            idle = not is_setting and (standby == "device standby" or (standby and breathing))
            values[channel] = None if idle else number(texts[code])
            if unit:
                units[channel] = unit
    return Readings(values, units, note=standby)


@cache
def _quantities(request: int, variant: Variant | None) -> dict[str, Quantity]:
    """The quantities by code. While the variant is unknown, a code whose meaning depends on it is left out."""
    meanings: dict[str, dict[str, Quantity]] = {}
    for row in shipped_table("devices/draeger-values.csv"):
        if int(row["request"], 16) == request and (not variant or row["variant"] in ("", variant)):
            quantity = Quantity(row["channel"], row["unit"], bool(row["breathing"]))
            meanings.setdefault(row["code"], {})[row["variant"]] = quantity
    return {
        code: by_variant.get(variant or "") or by_variant.get("") or next(iter(by_variant.values()))
        for code, by_variant in meanings.items()
        if not {"classic", "x"} <= by_variant.keys()
    }


def alarms(request: int, payload: bytes) -> list[Alarm]:
    """Reads a page of alarms. Codes vary between models, so one is known only together with its phrase."""
    found = []
    for urgency, code, phrase in records(payload, r"([1-O])([0-9A-F]{2})(.{12})"):
        known = _ALARMS.get((f"{request:X}", code, phrase.strip()), {})
        found.append(
            Alarm(
                key=f"{request:X}-{code}",
                text=phrase.strip() or f"alarm {code}",
                priority=_priority(ord(urgency) - 0x30),
                technical=bool(known.get("technical")),
                code=known.get("event") or None,
                channel=known.get("channel") or None,
            )
        )
    return found


def _priority(urgency: int) -> Priority:
    return "high" if urgency >= 25 else "medium" if urgency >= 11 else "low"


def standby(payload: bytes) -> Standby:
    """Reads the standby state from the text messages, by their codes, since their words may be translated."""
    codes = {code for code, _ in records(payload, "([0-9A-F]{2})([^\x03]*)\x03")}
    return "device standby" if "54" in codes else "ventilator standby" if "1E" in codes else ""


def texts(payload: bytes, standby: Standby) -> Readings:
    """The ventilation mode in the device's own words, and the other text messages under names that are counted.

    Few modes' codes are known, so a text that the device itself begins with `Mode` is one too.
    """
    values: dict[str, Value | None] = {}
    modes = []
    for code, text in re.findall(_TEXT, payload.decode("ascii")):
        if code in _MODE_TEXTS or (text.split()[:1] == ["Mode"] and code not in _PATIENT_SIZE_TEXTS + _STANDBY_TEXTS):
            modes.append(text.strip().removeprefix("Mode").strip())
        elif code not in _STANDBY_TEXTS:
            values[f"medibus_2a_{code.lower()}"] = text.strip()
    if modes:
        values["vent_mode"] = None if standby else ", ".join(modes)
    return Readings(values, note=standby)


def clock(payload: bytes) -> datetime | None:
    """The device's local time, or None in a spelling that is not known."""
    if not (match := _CLOCK.fullmatch(payload.decode("ascii").upper().rstrip())):
        return None
    hour, minute, second, day, month, year = match.groups()
    try:
        return datetime(2000 + int(year), _MONTH_NUMBERS[month], int(day), int(hour), int(minute), int(second or 0))
    except (KeyError, ValueError):
        return None
