"""JSON, and bare values: one document an MQTT payload, or a line of a stream."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from adapter.driver import Driver, Fault, Output, Readings, Splitter
from device_drivers.json_payload.options import JsonOptions
from device_drivers.json_payload.records import MOST_KEYS, RecordReader
from device_drivers.json_payload.times import Unreadable, read_time
from device_drivers.json_payload.values import loses_spelling, value_in
from device_drivers.toolbox.numbers import is_ambiguous
from device_drivers.toolbox.paced import PacedSimulator

_LONGEST_LINE = 64 * 1024
_decode_flat = msgspec.json.Decoder(dict[str, float | str | None]).decode
_decode_numbers = msgspec.json.Decoder(dict[str, float | None]).decode
_C_NOT_FINITE = re.compile(r"(?<=[:,\[]) ?-?(?:nan|inf)(?= ?[,\]}])")


class JsonSimulator(PacedSimulator[JsonOptions]):
    """Sends the plain object of channels and a time, whatever the options."""

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        return msgspec.json.encode({"time": round(clock.timestamp() * 1000), **values}) + b"\n"


class JsonPayload(Driver[JsonOptions]):
    Options = JsonOptions
    default_clock = "device"
    simulator = JsonSimulator

    def __init__(self, options: JsonOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._no_options = not options.model_fields_set
        self._reader = RecordReader(options)
        self._lines = Splitter(_LONGEST_LINE)
        self._first_line = True
        self._has_sent_text = False

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterable[Output]:
        try:
            if self._no_options and "channel" not in levels and (readings := self._read_plain(payload)):
                return (readings,)
            return self._read(payload, levels.get("channel", self.options.channel))
        except Unreadable as error:
            return (Fault(str(error)),)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        if self.datagrams:
            return self.on_message(data, {}, now_ms)
        outputs: list[Output] = []
        for line in self._lines.feed(data):
            if isinstance(line, Fault):
                outputs.append(line)
            elif self._first_line and self.options.channel and not _is_bracketed(line):
                outputs.append(Fault("first line may be cut off"))
            else:
                outputs += self.on_message(line, {}, now_ms)
            self._first_line = False
        return outputs

    def on_close(self, now_ms: int) -> Iterable[Output]:
        """Reads a last line that has no line end, if its closing bracket shows that it is whole."""
        last = [line for line in self._lines.feed(b"\n") if isinstance(line, bytes) and _is_bracketed(line)]
        return self.on_message(last[0], {}, now_ms) if last else ()

    def _read_plain(self, payload: bytes) -> Readings | None:
        """Read one flat object quickly, which is the commonest payload. None leaves it to the general reader."""
        if not self._has_sent_text:  # until it has, its values need not be searched for text
            try:
                return _plain_readings(_decode_numbers(payload), may_have_text=False)
            except ValueError:
                self._has_sent_text = True
        try:
            values = _decode_flat(payload)
        except ValueError:
            return None
        return _plain_readings(values, may_have_text=True)

    def _read(self, payload: bytes, channel: str | None) -> list[Output]:
        text = payload.decode("utf-8-sig", "replace").strip(" \t\r\n\0")
        if not text:
            return []  # an empty payload only clears a retained message
        if channel and text[0] not in "{[":
            return self._reader.read({self.options.value_key: text.strip('"')}, channel)
        try:
            # Unlike msgspec, this parser survives a NaN, which must not cost the values beside it.
            document = json.loads(_C_NOT_FINITE.sub("null", text), parse_int=_Integer)
        except RecursionError:
            raise Unreadable("nested too deeply") from None
        except ValueError:
            raise Unreadable("not JSON") from None
        return self._reader.read(document, channel)


class _Integer(float):
    """A JSON integer of any length that keeps its spelling, since it may be a device's id."""

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __str__(self) -> str:
        return self._digits


def _is_bracketed(line: bytes) -> bool:
    return line.rstrip().endswith((b"}", b"]"))


def _plain_readings(values: dict[str, Any], may_have_text: bool) -> Readings | None:
    time = values.pop("time", None)
    if not 0 < len(values) < MOST_KEYS or "time" in "".join(values).lower():
        return None
    when = None if time is None else read_time(time)
    if not may_have_text or str not in map(type, values.values()):
        return Readings(values, None, when)
    if any(map(is_ambiguous, values.values())):
        return None
    read = {key: value_in(raw) for key, raw in values.items()}
    spellings = {key: str(raw) for key, raw in values.items() if loses_spelling(raw, read[key])}
    return Readings(read, None, when, spellings=spellings or None)
