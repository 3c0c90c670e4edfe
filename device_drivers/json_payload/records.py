"""From a parsed document to readings.

A document is one record or an array of them. A record is flattened to dotted paths, and is then either a *row*, which
names one channel and gives its value, or a set of values under their own keys. Keys match in any letter case.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from adapter.driver import DeviceTime, Fault, Output, Readings, Waveform, shipped_table
from device_drivers.json_payload.options import JsonOptions, SampleArray
from device_drivers.json_payload.times import Unreadable, read_time
from device_drivers.toolbox.numbers import AMBIGUOUS, is_ambiguous, number_in

MOST_KEYS = 1000
MOST_RECORDS = 1000
DEEPEST = 8

_USUAL_TIME_KEYS = ("time", "timestamp")
# A unit stated for `etco2` must also hold for a payload that says `et_co2`.
_ALIASES = {alias: row["name"] for row in shipped_table("channels.csv") for alias in row["aliases"].split()}

Record = dict[str, object]
T = TypeVar("T")


@dataclass
class _Frame:
    """The values that share a time and a device."""

    values: dict[str, float | None] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    note: str = ""


_Frames = dict[tuple[DeviceTime | None, str | None], _Frame]


class RecordReader:
    def __init__(self, options: JsonOptions) -> None:
        self._options = options
        self._channels = _by_lower_case(options.channels)
        self._waveforms = _by_lower_case(options.waveforms)
        self._units = {_usual_name(name): unit for name, unit in options.units.items()}
        self._ignored = {key.lower() for key in options.ignore}
        self._markers = {number_in(marker) for marker in options.no_value}

    def read(self, document: object, channel: str | None) -> list[Output]:
        records = document if isinstance(document, list) else [document]
        if len(records) > MOST_RECORDS:
            raise Unreadable("too many records")
        frames: _Frames = {}
        outputs: list[Output] = []
        for record in records:
            try:
                outputs += self._read_record(record, channel, frames)
            except Unreadable as error:
                outputs.append(Fault(str(error)))
        return outputs + [
            Readings(frame.values, frame.units or None, time, new=self._options.spot, note=frame.note, device=device)
            for (time, device), frame in frames.items()
            if frame.values
        ]

    def _read_record(self, nested: object, channel: str | None, frames: _Frames) -> Iterator[Waveform]:
        record = {path: raw for path, raw in _flattened(nested).items() if path.lower() not in self._ignored}
        time, device = self._take_time(record), self._take_device(record)
        stated_unit = _take_text(record, self._options.unit_key)
        frame = frames.setdefault((time, device), _Frame())
        for key, raw in self._named_values(record, channel).items():
            if array := self._waveforms.get(key.lower()):
                yield self._waveform(array, raw, time, device)
            elif key.lower() not in self._ignored:
                self._add(frame, key, raw, stated_unit)

    def _add(self, frame: _Frame, key: str, raw: object, stated_unit: str | None) -> None:
        channel = self._channels.get(key.lower(), key)
        unit = stated_unit or self._units.get(_usual_name(channel)) or self._units.get(_usual_name(key))
        value = self._value(raw)
        if self._options.unit_key and not unit:
            value, frame.note = None, "no unit in the payload or in the option units"
        elif is_ambiguous(raw) and not self._options.decimal_comma:
            frame.note = AMBIGUOUS
        if channel in frame.values and (frame.values[channel], frame.units.get(channel)) != (value, unit):
            value, frame.note = None, "two values for one channel"
        frame.values[channel] = value
        if unit:
            frame.units[channel] = unit

    def _named_values(self, record: Record, channel: str | None) -> Record:
        value_path = _find(record, self._options.value_key)
        if not self._options.name_key and not (channel and value_path):
            return record
        if not (name := _take_text(record, self._options.name_key) or channel):
            raise Unreadable("row without a name")
        if not value_path:
            raise Unreadable("row without a value")
        return {name: record.get(value_path)}

    def _take_time(self, record: Record) -> DeviceTime | None:
        options = self._options
        keys = (options.time_key,) if options.time_key else _USUAL_TIME_KEYS
        if found := [raw for key in keys if (raw := _take(record, key)) is not None]:
            return read_time(found[0], options.time_format, options.utc)
        if any(path.lower().startswith(f"{key}.") for key in keys for path in record):
            raise Unreadable("unreadable time")
        if options.time_key:
            raise Unreadable("no time")
        return None

    def _take_device(self, record: Record) -> str | None:
        device = _take_text(record, self._options.device_key)
        if self._options.device_key and not device:
            raise Unreadable("no device id")
        return device

    def _value(self, raw: object) -> float | None:
        number = number_in(raw, self._options.decimal_comma)
        return None if number is None or number in self._markers else float(number)

    def _waveform(self, array: SampleArray, counts: object, time: DeviceTime | None, device: str | None) -> Waveform:
        if not isinstance(counts, list) or not counts:
            raise Unreadable("not an array of samples")
        samples = [None if count is None else (count - array.zero) * array.scale for count in map(self._value, counts)]
        return Waveform(array.channel, samples, array.rate_hz, array.unit, time, device=device)


def _flattened(nested: object) -> Record:
    if not isinstance(nested, dict):
        raise Unreadable("not a JSON object")
    leaves = list(islice(_leaves(nested, "", 1), MOST_KEYS + 1))
    if len(leaves) > MOST_KEYS:
        raise Unreadable("too many keys")
    return dict(leaves)


def _leaves(nested: Record, prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth > DEEPEST:
        raise Unreadable("nested too deeply")
    for key, raw in nested.items():
        if raw and isinstance(raw, dict):
            yield from _leaves(raw, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, raw


def _find(record: Record, key: str) -> str | None:
    return key if key in record else next((path for path in record if path.lower() == key.lower()), None)


def _take(record: Record, key: str | None) -> object:
    return record.pop(path) if key and (path := _find(record, key)) else None


def _take_text(record: Record, key: str | None) -> str | None:
    raw = _take(record, key)
    return str(raw).strip() if isinstance(raw, str | float) else None


def _by_lower_case(table: Mapping[str, T]) -> dict[str, T]:
    return {key.lower(): entry for key, entry in table.items()}


def _usual_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())
