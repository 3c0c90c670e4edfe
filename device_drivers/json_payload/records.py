"""From a parsed document to readings.

A document is one record or an array of them. A record is flattened to dotted paths, and is then either a *row*, which
names one channel and gives its value, or a set of values under their own keys. Keys match in any letter case.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from typing import NamedTuple, TypeVar

from adapter.driver import DeviceTime, Fault, Output, Readings, Value, Waveform, shipped_table
from device_drivers.json_payload import senml
from device_drivers.json_payload.options import JsonOptions, SampleArray
from device_drivers.json_payload.times import Unreadable, read_time
from device_drivers.json_payload.values import loses_spelling, spelling, value_in
from device_drivers.toolbox.numbers import AMBIGUOUS, is_ambiguous, number_in

MOST_KEYS = 1000
MOST_RECORDS = 1000
DEEPEST = 8

_USUAL_TIME_KEYS = ("time", "timestamp")
# A unit stated for `etco2` must also hold for a payload that says `et_co2`.
_ALIASES = {alias: row["name"] for row in shipped_table("channels.csv") for alias in row["aliases"].split()}

Record = dict[str, object]
T = TypeVar("T")


class _Heading(NamedTuple):
    """When a record was measured, by which device, on whom and by whom."""

    time: DeviceTime | None
    age_ms: int
    device: str | None
    patient: str | None
    operator: str | None


@dataclass
class _Frame:
    """The values that share a heading."""

    values: dict[str, Value | None] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    note: str = ""


_Frames = dict[_Heading, _Frame]


class RecordReader:
    def __init__(self, options: JsonOptions) -> None:
        self._options = options
        self._channels = _by_lower_case(options.channels)
        self._waveforms = _by_lower_case(options.waveforms)
        self._units = {_usual_name(name): unit for name, unit in options.units.items()}
        self._ignored = {key.lower() for key in options.ignore}
        self._markers = {value_in(marker) for marker in options.no_value}
        # The key of the validity flag, by the channel or key that it is about. The empty name stands for all.
        flags = options.valid_key if isinstance(options.valid_key, dict) else {"": options.valid_key}
        self._flag_keys = {_usual_name(name): key for name, key in flags.items() if key}
        self._valid_values = set(map(spelling, options.valid_values))

    def read(self, document: object, channel: str | None) -> list[Output]:
        records: Sequence[object] = document if isinstance(document, list) else [document]
        if len(records) > MOST_RECORDS:
            raise Unreadable("too many records")
        frames: _Frames = {}
        outputs: list[Output] = []
        if senml.is_pack(document, self._options):
            records, faults = senml.resolve(document, self._options)
            outputs += faults
        for record in records:
            try:
                outputs += self._read_record(record, channel, frames)
            except Unreadable as error:
                outputs.append(Fault(str(error)))
        return outputs + [
            Readings(
                frame.values,
                frame.units or None,
                new=self._options.spot,
                note=frame.note,
                spellings=frame.spellings or None,
                **heading._asdict(),
            )
            for heading, frame in frames.items()
            if frame.values
        ]

    def _read_record(self, nested: object, channel: str | None, frames: _Frames) -> Iterator[Waveform | Fault]:
        options = self._options
        record = {path: raw for path, raw in _flattened(nested).items() if path.lower() not in self._ignored}
        time, device = self._take_time(record), self._take_device(record)
        patient, operator = _take(record, options.patient_key), _take(record, options.operator_key)
        if any(raw is not None and _id(raw) is None for raw in (patient, operator)):
            yield Fault("unreadable patient or operator id", device)
        age_ms = round(time / timedelta(milliseconds=1)) if isinstance(time, timedelta) else 0
        when = None if isinstance(time, timedelta) else time
        heading = _Heading(when, age_ms, device, _id(patient) or None, _id(operator) or None)
        stated_unit, invalid = _take_text(record, options.unit_key), self._take_invalid(record)
        frame = frames.setdefault(heading, _Frame())
        for key, raw in self._named_values(record, channel).items():
            if key.lower() in self._ignored:
                continue
            is_invalid = not invalid.isdisjoint(("", _usual_name(key), _usual_name(self._channel_of(key))))
            if array := self._waveforms.get(key.lower()):
                yield self._waveform(array, raw, heading, is_invalid)
                continue
            if is_invalid:
                frame.note = "the payload does not mark it as valid"
            elif raw and isinstance(raw, list):
                yield Fault("an array that the option waveforms does not name", device)
            self._add(frame, key, None if is_invalid else raw, stated_unit)

    def _channel_of(self, key: str) -> str:
        return self._channels.get(key.lower(), key)

    def _take_invalid(self, record: Record) -> set[str]:
        """The names whose validity flag is missing, or has none of the valid values."""
        flags = {key: spelling(_take(record, key)) for key in set(self._flag_keys.values())}
        return {name for name, key in self._flag_keys.items() if flags[key] not in self._valid_values}

    def _add(self, frame: _Frame, key: str, raw: object, stated_unit: str | None) -> None:
        channel = self._channel_of(key)
        unit = stated_unit or self._units.get(_usual_name(channel)) or self._units.get(_usual_name(key))
        value = value_in(raw, self._options.decimal_comma)
        if value in self._markers:
            value = None
        if isinstance(value, float) and self._options.unit_key and not unit:
            value, frame.note = None, "no unit in the payload or in the option units"
        elif is_ambiguous(raw) and not self._options.decimal_comma:
            frame.note = AMBIGUOUS
        if channel in frame.values and (frame.values[channel], frame.units.get(channel)) != (value, unit):
            value, frame.note = None, "two values for one channel"
        frame.values[channel] = value
        if loses_spelling(raw, value):
            frame.spellings[channel] = str(raw)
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

    def _take_time(self, record: Record) -> DeviceTime | timedelta | None:
        """The record's time, or its age if the time is relative."""
        options = self._options
        if isinstance(resolved := record.get("t"), senml.Time):
            del record["t"]
            return read_time(resolved.value) if isinstance(resolved.value, float) else resolved.value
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

    def _waveform(self, array: SampleArray, counts: object, heading: _Heading, is_invalid: bool) -> Waveform:
        if not isinstance(counts, list) or not counts:
            raise Unreadable("not an array of samples")
        numbers = (None if is_invalid else number_in(count, self._options.decimal_comma) for count in counts)
        samples = [None if it is None or it in self._markers else (it - array.zero) * array.scale for it in numbers]
        whose = heading.device, heading.patient
        return Waveform(array.channel, samples, array.rate_hz, array.unit, heading.time, False, *whose)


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


def _id(raw: object) -> str | None:
    """An id as it was spelled. None for a fraction or a garbled text, which might read as someone else's id."""
    text = str(raw).strip()
    is_whole = isinstance(raw, str) or (isinstance(raw, float) and text.isdecimal())
    return text if is_whole and text.isprintable() and "\ufffd" not in text else None


def _by_lower_case(table: Mapping[str, T]) -> dict[str, T]:
    return {key.lower(): entry for key, entry in table.items()}


def _usual_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())
