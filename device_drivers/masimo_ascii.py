"""Masimo's ASCII 1 output: a date and `KEY=value` fields, one line a second.

There is no checksum, so each field must have its exact width: one lost byte would turn 098 into 09.

Masimo does not publish the alarm bits. In the status table, those above 20 and the exception bits above 800 rest on
one source. The line does not state the unit of SpHb.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from adapter.driver import Alarm, Driver, Fault, Identity, Output, Section, Splitter, shipped_table
from device_drivers.toolbox.conditions import Condition, alarms_under, load_conditions, readings_under
from device_drivers.toolbox.paced import PacedSimulator

_LONGEST_LINE = 512
_LINE = re.compile(r"(\d\d/\d\d/\d\d \d\d:\d\d:\d\d)((?: +\w+=[!-<>-~]+)+)", re.ASCII)
_CLOCK = "%m/%d/%y %H:%M:%S"
_REQUIRED = {"SPO2", "BPM", "ALARM", "EXC"}
_DASHES = r"\+?--[-.]*%?"
_FIELDS = shipped_table("devices/masimo-fields.csv")
_CHANNELS = {field["key"]: field["channel"] for field in _FIELDS}
_FORMS = {field["key"]: f"{field['form']}|{_DASHES}" for field in _FIELDS} | {
    "SN": r"[-\w]{10}",
    "ALARM": r"([0-9A-Fa-f]{2}){1,3}",
    "EXC": r"[0-9A-Fa-f]{3}|[0-9A-Fa-f]{6,7}",
}
_CONDITIONS = load_conditions("devices/masimo-status.csv")
_ALARM_ACTIVE = 0x10
_UNNAMED_ALARM = Condition("", alarm=Alarm("alarm", "oximeter alarm"))


class MasimoSimulator(PacedSimulator[Section]):
    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        def field(channel: str, form: str, dashes: str) -> str:
            return dashes if values.get(channel) is None else format(values[channel], form)

        sensor_off = values.get("spo2") is None
        return (
            f"{clock:{_CLOCK}} SN=SIMULATED0 SPO2={field('spo2', '03.0f', '---')}% BPM={field('pulse', '03.0f', '---')}"
            f" PI={field('pi', '05.2f', '--.--')}% ALARM=0000 EXC={'000820' if sensor_off else '000800'}\r\n"
        ).encode()


class MasimoAscii(Driver[Section]):
    kind = "oximeter"
    simulator = MasimoSimulator

    def __init__(self, options: Section, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(_LONGEST_LINE)

    def possible_channels(self) -> set[str]:
        return set(_CHANNELS.values())

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        outputs: list[Output] = []
        for line in self._lines.feed(data):
            outputs += [line] if isinstance(line, Fault) else _decode(line.decode("ascii", "replace").strip())
        return outputs


def _decode(line: str) -> Iterator[Output]:
    match = _LINE.fullmatch(line)
    pairs = [field.split("=") for field in match[2].split()] if match else []
    fields = dict(pairs)
    if not match or len(fields) < len(pairs) or not _well_formed(fields):
        yield Fault("not a whole ASCII 1 line")
        return
    if fields.get("SN", "").strip("-"):
        yield Identity(serial=fields["SN"])
    values = {_CHANNELS[key]: _number(text) for key, text in fields.items() if key in _CHANNELS}
    conditions = _conditions("EXC", fields) + _conditions("ALARM", fields)
    time = _time(match[1])
    yield readings_under(conditions, values, time)
    if int(fields["ALARM"], 16) & _ALARM_ACTIVE and not any(condition.alarm for condition in conditions):
        conditions.append(_UNNAMED_ALARM)
    yield alarms_under(conditions, time)


def _well_formed(fields: Mapping[str, str]) -> bool:
    return fields.keys() >= _REQUIRED and all(
        re.fullmatch(_FORMS[key], text, re.ASCII) for key, text in fields.items() if key in _FORMS
    )


def _number(text: str) -> float | None:
    return None if "--" in text else float(text.rstrip("%"))


def _conditions(key: str, fields: Mapping[str, str]) -> list[Condition]:
    bits = int(fields[key], 16)
    flags = (f"{key} {1 << place:X}" for place in range(bits.bit_length()) if bits >> place & 1)
    return [_CONDITIONS[flag] for flag in flags if flag in _CONDITIONS]


def _time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, _CLOCK)
    except ValueError:
        return None  # a clock that was never set does not spoil a live line
