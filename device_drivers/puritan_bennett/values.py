"""The measurements and settings in a reply."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from adapter.driver import Fault, Readings, Value, shipped_table
from device_drivers.puritan_bennett.framing import LAST_FIELD, Layout, Reply

MODE_FIELD = 9
STATE_FIELD = 172
"""Blank on an 840, and `BREATH` on a 980 that ventilates. Other text may mean standby, which no capture shows."""

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_RATIO = re.compile(r"(\d+(?:\.\d+)?):(\d+(?:\.\d+)?)")
_STANDBY = re.compile(r"STA?N?D-?BY", re.IGNORECASE)
_BILEVEL_NAMES = {"pressure_insp_setting": "peep_high_setting", "peep_setting": "peep_low_setting"}
"""In BiLevel, the reply to SNDA has the two PEEP levels in the fields of these settings."""


class Quantity(NamedTuple):
    channel: str
    unit: str
    kind: str
    """One of:
    measurement  a number, 0 included
    ratio        a measurement written as `1:2.00`
    estimate     a measurement that is 0 while the ventilator has none
    manoeuvre    the result of a manual manoeuvre: 0 until one is done, and then repeated without a time
    setting      a number, left out where it does not apply
    text         a setting in words
    repeat       a field that says again what another one does
    """


QUANTITIES: dict[Layout, dict[int, Quantity]] = {
    layout: {
        int(row[layout]): Quantity(row["channel"], row["unit"], row["kind"])
        for row in shipped_table("devices/puritan-bennett-values.csv")
        if row[layout]
    }
    for layout in LAST_FIELD
}


class ValueReader:
    """Reads one connection's replies. It remembers the manoeuvre results, to give each only once."""

    def __init__(self, gives_first_results: bool) -> None:
        self._gives_first_results = gives_first_results
        self._results: dict[str, float] = {}

    def read(self, reply: Reply) -> Iterator[Readings | Fault]:
        values: dict[str, Value | None] = {}
        results: dict[str, float] = {}
        units: dict[str, str] = {}
        for number, quantity in _quantities(reply).items():
            channel, unit, kind = quantity
            value = _value(reply.field(number), quantity, reply.layout)
            if isinstance(value, Fault):
                yield value
                value = None
            if unit:
                units[channel] = unit
            if kind == "manoeuvre":
                if isinstance(value, float):
                    results[channel] = value
            elif value is not None or kind not in ("setting", "text"):
                values[channel] = value

        changed = {
            channel: value for channel, value in results.items() if value and value != self._results.get(channel)
        }
        undated = set() if self._gives_first_results else changed.keys() - self._results.keys()
        self._results |= results
        if note := _why_not_charted(reply):
            yield Readings(dict.fromkeys(values), note=note)
            return
        yield Readings(values | _unknown_numbers(reply), {name: units[name] for name in values if name in units})
        if undated:
            yield Fault("manoeuvre result from before the connection")
        if new := {channel: value for channel, value in changed.items() if channel not in undated}:
            yield Readings(new, {channel: units[channel] for channel in new}, new=True)


def _why_not_charted(reply: Reply) -> str:
    if _STANDBY.search(reply.field(MODE_FIELD) + " " + reply.field(STATE_FIELD)):
        return "ventilator standby"
    return "" if reply.field(STATE_FIELD) in ("", "BREATH") else "ventilator state not known"


def _quantities(reply: Reply) -> dict[int, Quantity]:
    names = _BILEVEL_NAMES if (reply.layout, reply.field(MODE_FIELD)) == ("misca", "BILEVL") else {}
    return {
        number: quantity._replace(channel=names.get(quantity.channel, quantity.channel))
        for number, quantity in QUANTITIES[reply.layout].items()
        if quantity.kind != "repeat"
    }


def _value(text: str, quantity: Quantity, layout: Layout) -> Value | Fault | None:
    if not text or quantity.kind == "text":
        return text or None
    if quantity.kind == "ratio":
        if not (ratio := _RATIO.fullmatch(text)):
            return Fault("unreadable number")
        inspiration, expiration = map(float, ratio.groups())
        return round(inspiration / expiration, 3) if inspiration and expiration else None
    if not _NUMBER.fullmatch(text):
        return None if text == "OFF" else Fault("unreadable number")
    # The reply to SNDA has 0 for a setting that does not apply. PEEP always applies, so its 0 is real.
    unused_setting = layout == "misca" and quantity.kind == "setting" and not quantity.channel.startswith("peep")
    return None if float(text) == 0 and (unused_setting or quantity.kind == "estimate") else float(text)


def _unknown_numbers(reply: Reply) -> dict[str, float]:
    """The numbers that the table lacks, named by their field so that they are counted. A 0 may only be a filler."""
    return {
        f"{reply.layout}_{number}": float(text)
        for number, text in reply.fields.items()
        if number not in QUANTITIES[reply.layout] and _NUMBER.fullmatch(text) and float(text)
    }
