"""A line protocol that the configuration describes, so that a scale or thermometer needs no Python.

A stream starts OPENED. If its first bytes follow a pause or begin with a terminator, it is SYNCHRONISED. If not, the
port may have opened mid-line, so the FIRST_LINE is refused if a lost start could have changed its value.
"""

import re
from collections.abc import Iterable, Mapping
from enum import Enum

from adapter.driver import Driver, Fault, Output, Readings, Send, Splitter
from device_drivers.ascii_line.options import UNIT_SUFFIX, LineOptions, compiled
from device_drivers.ascii_line.simulator import LineSimulator
from device_drivers.toolbox.numbers import AMBIGUOUS, is_ambiguous, number_in

_LONGEST_LINE = 512
_SETTLING_MS = 500
"""If the port is quiet for this long after opening, it was not opened in the middle of a line."""
_BLANK = re.compile(r"[-+.,\s]*")
State = Enum("State", "OPENED FIRST_LINE SYNCHRONISED")


class AsciiLine(Driver[LineOptions]):
    Options = LineOptions
    simulator = LineSimulator

    def __init__(self, options: LineOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._terminator = re.escape(options.terminator.encode()) if options.terminator else rb"[\r\n]"
        self._lines = Splitter(_LONGEST_LINE, self._terminator)
        self._channels = options.channels
        self._markers = {_as_marker(marker) for marker in options.no_value}
        self._settled_ms = self._next_poll_ms = _SETTLING_MS
        self._state = State.OPENED

    def possible_channels(self) -> set[str]:
        return set(self._channels)

    def on_open(self, now_ms: int) -> Iterable[Output]:
        self._settled_ms = self._next_poll_ms = now_ms + _SETTLING_MS
        return ()

    def on_tick(self, now_ms: int) -> Iterable[Output]:
        if not self.options.poll or now_ms < self._next_poll_ms:
            return ()
        self._next_poll_ms = now_ms + self.options.poll_interval
        return [Send(self.options.poll.encode())]

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterable[Output]:
        return [output for line in re.split(self._terminator, payload) for output in self._decode(line)]

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        if self.datagrams:
            return self.on_message(data, {}, now_ms)
        if self._state is State.OPENED:
            at_line_start = now_ms >= self._settled_ms or re.match(self._terminator, data)
            self._state = State.SYNCHRONISED if at_line_start else State.FIRST_LINE
        outputs: list[Output] = []
        for line in self._lines.feed(data):
            if isinstance(line, Fault):
                outputs.append(line)
            elif self._state is State.FIRST_LINE and self._may_be_cut_off(line):
                outputs.append(Fault("first line may be cut off"))
            else:
                outputs += self._decode(line)
            self._state = State.SYNCHRONISED
        return outputs

    def _may_be_cut_off(self, line: bytes) -> bool:
        """Whether a lost start could have changed the reading: `2.5 kg` may be `72.5 kg`, but `W 2.5 kg` is whole."""
        longer = (output for start in (b"1", b"-") for output in self._decode(start + line))
        return any(isinstance(output, Readings) and [output] != self._decode(line) for output in longer)

    def _decode(self, line: bytes) -> list[Output]:
        if len(line) > _LONGEST_LINE:
            return [Fault("frame too long")]
        text = line.decode("utf-8-sig", "replace")
        if not text.strip() or (self.options.ignore and compiled(self.options.ignore).match(text.strip())):
            return []
        fields = self._fields(text)
        return [self._readings(fields) if fields else Fault("line does not fit the options")]

    def _fields(self, text: str) -> dict[str, str]:
        options = self.options
        if options.pattern:
            match = compiled(options.pattern).fullmatch(text) or compiled(options.pattern).fullmatch(text.strip())
            found = match.groupdict() if match else {}
        else:
            cells = text.split(None if options.separator == " " else options.separator)
            found = dict(zip(options.columns, cells, strict=True)) if len(cells) == len(options.columns) else {}
        return {name: field.strip() for name, field in found.items() if field is not None}

    def _readings(self, fields: Mapping[str, str]) -> Readings | Fault:
        values: dict[str, float | None] = {}
        units = dict(self.options.units)
        for channel in filter(fields.__contains__, self._channels):
            if unit := fields.get(channel + UNIT_SUFFIX):
                units[channel] = unit
            if _BLANK.fullmatch(fields[channel]) or _as_marker(fields[channel]) in self._markers:
                values[channel] = None
            elif (number := number_in(fields[channel], self.options.decimal_comma)) is None:
                return Fault(AMBIGUOUS if is_ambiguous(fields[channel]) else "neither a number nor in no_value")
            elif channel not in units and channel + UNIT_SUFFIX in self.options.fields:
                return Fault("no unit")
            else:
                values[channel] = number
        return Readings(values, units or None, new=self.options.spot)


def _as_marker(field: float | str) -> float | str:
    number = number_in(field)
    return str(field).strip().lower() if number is None else number
