"""Reads the lines of the ASCII protocol: two of header, which say where the columns are, and then data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from string import digits

from adapter.driver import Alarm, Fault, Identity, Output
from device_drivers.medtronic_bis.values import QUANTITIES, readings_of
from device_drivers.toolbox.conditions import Condition, alarms_under, load_conditions

CLOCK = "%m/%d/%Y %H:%M:%S"
COMBINED_CHANNEL = "Ch. 12"
_TIME = re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d", re.ASCII)
_NUMBER = re.compile(r" *-?\d{1,4}\.\d *", re.ASCII)
_SERIAL = re.compile(r"[-\w]{1,32}", re.ASCII)
_VERSION_FIELDS = 9
_ALARM_COLUMN = 4
_ALARMS = load_conditions("devices/medtronic-bis-status.csv")
_UNNAMED_ALARM = Condition("", alarm=Alarm("alarm", "BIS monitor alarm"))
_DAMAGED = Fault("not a whole data line")


@dataclass(frozen=True)
class Layout:
    fields: int
    columns: Mapping[str, int]
    """Where each quantity of the combined channel stands."""


STANDARD_LAYOUT = Layout(35, {row["channel"]: int(row["ascii_column"]) for row in QUANTITIES})


class LineDecoder:
    def __init__(self) -> None:
        self._layout: Layout | None = STANDARD_LAYOUT
        self._channel_labels: list[str] = []

    def decode(self, line: bytes) -> list[Output]:
        *padded, rest = line.decode("utf-8-sig", "replace").split("|")
        fields = [field.strip() for field in padded]
        if not fields or rest.strip():
            return [_DAMAGED]
        match fields[0]:
            case "S_HDR3":
                self._channel_labels = fields
                return []
            case "TIME":
                return self._header(fields)
            case "VERSION" if len(fields) == _VERSION_FIELDS and _SERIAL.fullmatch(fields[-1]):
                return [Identity(serial=fields[-1])]
            case "ERROR":
                return [Fault("error report from the monitor")]
            case first if _TIME.fullmatch(first):
                return self._data(padded)
            case _:
                return [Fault("a line that is not live data")]

    def _header(self, names: list[str]) -> list[Output]:
        labels, self._channel_labels = self._channel_labels, []
        if len(labels) != len(names):
            return [Fault("not a whole header")]
        self._layout = _layout_of(labels, names)
        return []

    def _data(self, padded: list[str]) -> list[Output]:
        if not self._layout:
            return [Fault("the header has no combined channel that is known")]
        if len(padded) != self._layout.fields:
            return [_DAMAGED]
        texts = {channel: padded[column] for channel, column in self._layout.columns.items()}
        if not all(map(_NUMBER.fullmatch, texts.values())) or _widths_differ([*texts.values(), padded[_ALARM_COLUMN]]):
            return [_DAMAGED]
        time, alarm = _time(padded[0].strip()), padded[_ALARM_COLUMN].strip()
        conditions = [] if alarm in ("None", "") else [_ALARMS.get(alarm, _UNNAMED_ALARM)]
        numbers = {channel: float(text) for channel, text in texts.items()}
        return [readings_of(numbers, time), alarms_under(conditions, time)]


def _layout_of(labels: list[str], names: list[str]) -> Layout | None:
    """The layout that a header gives. A channel's columns run from its label to the next label."""
    if COMBINED_CHANNEL not in labels:
        return None
    start = labels.index(COMBINED_CHANNEL)
    end = next((column for column in range(start + 1, len(labels)) if labels[column]), len(labels))
    columns = {names[column].rstrip(digits): column for column in range(start, end)}  # the digits are a version
    if any(row["ascii_header"] not in columns for row in QUANTITIES):
        return None
    return Layout(len(names), {row["channel"]: columns[row["ascii_header"]] for row in QUANTITIES})


def _widths_differ(fields: list[str]) -> bool:
    """Whether padded fields differ in width. There is no checksum, and a lost byte would turn 36.2 into 6.2."""
    return any(" " in field for field in fields) and len(set(map(len, fields))) > 1


def _time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, CLOCK)
    except ValueError:
        return None  # the values are live, whatever the clock shows
