"""A MEDIBUS.X ventilator with an oximeter and a capnometer, as strict about the session as a real one."""

import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from adapter.driver import Fault, Simulator, Source
from device_drivers.draeger_medibus.conversation import HANDSHAKE_PAUSE_MS, RESPONSE_TIMEOUT_MS, SILENCE_MS
from device_drivers.draeger_medibus.decoding import MONTHS, Malformed
from device_drivers.draeger_medibus.framing import BAD_COMMAND, Code, Command, Receiver, Response
from device_drivers.draeger_medibus.options import MedibusOptions
from device_drivers.draeger_medibus.realtime import Choice, read_choice

_IDLE_MS = 2000
_SAMPLE_MS = 20
_TOP_BIN = 0xFFF
_LATENCY_MS = 50
"""What the line and the scheduler may take off a pause that the host did keep."""
_RANGES = {"00": (-20, 120), "01": (-180, 180), "06": (0, 120)}
_FROM_PATIENT = {"D6": "rr", "E6": "etco2", "EB": "spo2", "E1": "pulse"}
_ENABLE = re.compile(rb"\xd0\xc1([\xc0-\xcf])\xc0\xc0")
_FIXED: dict[int, str] = {
    Code.IDENTIFY: "5000'Simulated ventilator'01.00:06.00",
    Code.MEASURED_2: "21 48022 495",
    Code.SETTINGS: "01   35040.5000B  5.0",
    Code.TEXTS: "01;Mode VC-CMV\x03",
    Code.OFFER_CURVES: "".join(
        f"{code}{_SAMPLE_MS * 1000:8}{low: =5}{high:5}{_TOP_BIN:X}" for code, (low, high) in _RANGES.items()
    ),
}


class MedibusSimulator(Simulator[MedibusOptions]):
    """A simulated ventilator. It responds at the next tick, to detect a host that does not wait for responses."""

    def __init__(self, options: MedibusOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._receiver = Receiver()
        self._sync = b""
        self._heard_ms = self._sampled_ms = 0
        self._sent_ms = -SILENCE_MS
        self._end_session()

    def _end_session(self) -> None:
        self._in_session = self._knows_host = False
        self._request: Command | None = None
        self._awaited: tuple[int, int] | None = None
        self._ready_ms = self._enabled = 0
        self._choice: Choice = ()

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[bytes]:
        self._heard_ms = now_ms
        for received in self._receiver.feed(data):
            match received:
                case Command():
                    yield from self._on_command(received, now_ms)
                case Response(Code.INITIALISE) if not self._in_session:
                    yield self._begin_session(now_ms)
                case Response(code) if self._awaited and code == self._awaited[0]:
                    self._awaited, self._knows_host = None, True
                case Fault(cause):
                    self.complaints.append(cause)
                    if received is BAD_COMMAND:
                        yield Response(Code.NAK).to_bytes()
                case bytes():
                    self._sync = self._sync[-4:] + received
                    for mask in _ENABLE.findall(self._sync):
                        self._enabled, self._sampled_ms = mask[0] & 0x0F, now_ms

    def on_tick(self, now_ms: int) -> Iterator[bytes]:
        if self._in_session and now_ms - self._heard_ms > SILENCE_MS:
            self.complaints.append("silent for 3 s without Stop: communication alarm at the bedside")
            self._end_session()
        if self._awaited and now_ms - self._awaited[1] > RESPONSE_TIMEOUT_MS:
            self.complaints.append(f"command {self._awaited[0]:X} was not answered")
            self._end_session()
        if not self._in_session:
            if now_ms - self._sent_ms >= SILENCE_MS:
                self._sent_ms = now_ms
                yield Command(Code.INITIALISE).to_bytes()
            return
        curves, frame = self._records(now_ms), b""
        if self._request:
            frame, self._request, self._sent_ms = self._respond(self._request, now_ms), None, now_ms
        elif not self._awaited and now_ms - self._sent_ms >= _IDLE_MS:
            frame = self._ask(Code.NOP, now_ms)
        if frame or curves:
            yield frame[:3] + curves + frame[3:]

    def _on_command(self, command: Command, now_ms: int) -> Iterator[bytes]:
        if command.code == Code.INITIALISE:
            yield Response(Code.INITIALISE).to_bytes() + self._begin_session(now_ms)
        elif command.code == Code.STOP:
            self._end_session()
            self._sent_ms = now_ms
            yield Response(Code.STOP).to_bytes()
        elif self._in_session:
            if self._request:
                self.complaints.append("a command came before the last one was answered")
            if now_ms < self._ready_ms:
                self.complaints.append("no pause after the identification")
            self._request = command

    def _begin_session(self, now_ms: int) -> bytes:
        self._end_session()
        self._in_session = True
        return self._ask(Code.IDENTIFY, now_ms)

    def _ask(self, code: Code, now_ms: int) -> bytes:
        self._awaited, self._sent_ms = (code, now_ms), now_ms
        return Command(code).to_bytes()

    def _respond(self, request: Command, now_ms: int) -> bytes:
        if request.code == Code.IDENTIFY:
            self._ready_ms = now_ms + HANDSHAKE_PAUSE_MS - _LATENCY_MS
        elif not self._knows_host:
            return Response(request.code).to_bytes()
        elif request.code == Code.CHOOSE_CURVES:
            self._choose(request.argument)
        return Response(request.code, self._payload(request.code, now_ms).encode()).to_bytes()

    def _choose(self, argument: bytes) -> None:
        try:
            choice = read_choice(argument)
        except Malformed:
            choice = ()
        if choice and all(code in _RANGES for code, _ in choice):
            self._choice = choice
        else:
            self.complaints.append("asked for curves that are not on offer")

    def _payload(self, code: int, now_ms: int) -> str:
        patient = self.source(now_ms)
        if code == Code.MEASURED_1:
            values = {"7D": 20, "78": 5, "F0": 35} | {key: patient.get(name) for key, name in _FROM_PATIENT.items()}
            return "".join(f"{key}{value:3.0f} " for key, value in values.items() if value is not None)
        if code == Code.ALARMS_1 and patient.get("rr") == 0:
            return "O00APNEA       "
        if code == Code.CLOCK:
            clock = self.started + timedelta(milliseconds=now_ms)
            return f"{clock:%H:%M:%S%d}-{MONTHS[clock.month - 1]}-{clock:%y}"
        return _FIXED.get(code, "")

    def _records(self, now_ms: int) -> bytes:
        records = bytearray()
        while self._enabled and self._sampled_ms + _SAMPLE_MS <= now_ms:
            self._sampled_ms += _SAMPLE_MS
            breath = math.sin(math.tau * self._sampled_ms / 4000)
            values = {"00": 5 + 15 * max(breath, 0), "01": 40 * breath, "06": 37 * (breath < 0)}
            sync = len(records)
            records.append(0xD0)
            for position, (code, nth) in enumerate(self._choice):
                if self._enabled >> position & 1 and nth and self._sampled_ms // _SAMPLE_MS % nth == 0:
                    low, high = _RANGES[code]
                    level = round((values[code] - low) * _TOP_BIN / (high - low))
                    records[sync] |= 1 << position
                    records.extend((0x80 | level & 0x3F, 0x80 | level >> 6))
        return bytes(records)
