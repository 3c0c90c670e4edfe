"""A Nonin oximeter that starts in the configured format, or in format 2, and obeys the command to change it."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

from adapter.driver import Source
from device_drivers.nonin.protocol import (
    ETX,
    FRAMES_A_PACKET,
    FRAMES_A_SECOND,
    NO_PULSE,
    NO_SPO2,
    SPOT_HEADER,
    NoninOptions,
    checksum,
    format_command,
)
from device_drivers.toolbox.paced import PacedSimulator

_PERIODS_MS = {2: 333, 7: 333, 8: 1000, 13: 10_000, "text": 1000}
_COMMANDS = {format_command(number): number for number in (2, 7, 8, 13)}
_COMMAND_SIZE = len(format_command(2))
_ACK, _NAK = b"\x06", b"\x15"
_SENSOR_ALARM = 0x08


class NoninSimulator(PacedSimulator[NoninOptions]):
    def __init__(self, options: NoninOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._command = b""
        self._beats = 0.0
        # A real 9560 leaves the factory in format 13.
        self._switch_to(13 if options.set_format else options.format or 2)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        replies = []
        self._command += data
        while len(self._command) >= _COMMAND_SIZE:
            command, self._command = self._command[:_COMMAND_SIZE], self._command[_COMMAND_SIZE:]
            if command in _COMMANDS:
                self._switch_to(_COMMANDS[command])
            else:
                self.complaints.append("unknown command")
            replies.append(_ACK if command in _COMMANDS else _NAK)
        return replies

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        spo2, pulse = (
            absent if (value := values.get(channel)) is None else min(max(round(value), 0), absent)
            for channel, absent in (("spo2", NO_SPO2), ("pulse", NO_PULSE))
        )
        alarm = _SENSOR_ALARM if spo2 == NO_SPO2 else 0
        match self._format:
            case 8:
                return bytes([0x80 | pulse >> 7, pulse & 0x7F, spo2, alarm])
            case 13:
                data = bytes.fromhex(f"{clock:%Y%m%d%H%M%S}00") + bytes([bool(alarm), 0, *pulse.to_bytes(2), 0, spo2])
                return SPOT_HEADER + len(data).to_bytes(2) + data + bytes([checksum(data)]) + ETX
            case "text":
                return b"SPO2=%s HR=%s\r\n" % (_three_wide(spo2, NO_SPO2), _three_wide(pulse, NO_PULSE))
        slots = [pulse >> 7, pulse & 0x7F, spo2] + [0] * (FRAMES_A_PACKET - 3)
        return b"".join(self._stream_frame(0x80 | alarm | (not at), slot, pulse) for at, slot in enumerate(slots))

    def _stream_frame(self, status: int, slot: int, pulse: int) -> bytes:
        self._beats += pulse / 60 / FRAMES_A_SECOND
        pleth = round(32768 + 20000 * math.sin(math.tau * self._beats))
        body = bytes([1, status, pleth >> 8, slot] if self._format == 2 else [status, *pleth.to_bytes(2), slot])
        return body + bytes([checksum(body)])

    def _switch_to(self, chosen: int | str) -> None:
        self._format, self.period_ms, self._due_ms = chosen, _PERIODS_MS[chosen], None


def _three_wide(number: int, absent: int) -> bytes:
    return b"---" if number == absent else b"%03d" % number
