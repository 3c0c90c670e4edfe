"""A Capnostream 20 that is set to mmHg and finds the host's speed by itself."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from adapter.driver import Fault, Section, Simulator, Source
from device_drivers.capnostream.conversation import DISABLE, ENABLE, START, STOP
from device_drivers.capnostream.framing import Frame, Framing
from device_drivers.capnostream.messages import NO_VALUE, NUMERICS, WAVE, WAVE_RATE_HZ, Code, Numerics

_IDENTITY = Frame(Code.IDENTITY, b"V01.00 01/01/2020 B2SIMULATE  ")
_SAMPLE_MS = 1000 // WAVE_RATE_HZ
_MMHG = 1
_NO_BREATH, _SPO2_LOW, _SENSOR_OFF, _LINE_NOT_CONNECTED = 0x01, 0x04, 0x20, 0x40
_SPO2_LOW_LIMIT = 85


class CapnostreamSimulator(Simulator[Section]):
    def __init__(self, options: Section, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self.enabled = self.sending = False
        self._knows_speed = False
        self._framing = Framing()
        self._started_ms = self._samples = 0

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        replies = []
        for frame in self._framing.feed(data):
            command = b"" if isinstance(frame, Fault) else frame.to_bytes()
            if command == ENABLE:
                self.enabled, self._knows_speed = self._knows_speed, True  # the first one only shows the speed
                replies += [_IDENTITY.to_bytes()] if self.enabled else []
            elif command == DISABLE:
                self.enabled = self.sending = False
            elif command not in (START, STOP):
                self.complaints.append("a command that a reader must not send")
            elif self.enabled:
                self.sending, self._started_ms, self._samples = command == START, now_ms, 0
        return replies

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        frames = []
        while self.sending and (due_ms := self._started_ms + self._samples * _SAMPLE_MS) <= now_ms:
            values = self.source(due_ms)
            if self._samples % WAVE_RATE_HZ == 0:
                frames.append(_numerics(values, self.started + timedelta(milliseconds=due_ms)))
            frames.append(_wave(values, self._samples, due_ms))
            self._samples += 1
        return [frame.to_bytes() for frame in frames]


def _numerics(values: Mapping[str, float | None], clock: datetime) -> Frame:
    has_line, spo2 = values.get("etco2") is not None, values.get("spo2")
    numerics = Numerics(
        seconds=int(clock.replace(tzinfo=UTC).timestamp()),
        etco2=_byte(values.get("etco2")),
        fico2=_byte(values.get("fico2", 0) if has_line else None),
        rate=_byte(values.get("rr") if has_line else None),
        spo2=_byte(spo2),
        pulse=_byte(values.get("pulse")),
        status=0,
        co2_alarms=_NO_BREATH if has_line and values.get("rr") == 0 else 0,
        oximeter_alarms=_SENSOR_OFF if spo2 is None else _SPO2_LOW if spo2 < _SPO2_LOW_LIMIT else 0,
        co2_unit=_MMHG,
        extended_status=0,
    )
    return Frame(Code.NUMERICS, NUMERICS.pack(*numerics))


def _wave(values: Mapping[str, float | None], sample: int, now_ms: int) -> Frame:
    """A square wave: the end-tidal level in the second half of each breath."""
    etco2 = values.get("etco2")
    is_exhaling = now_ms * (values.get("rr") or 0) / 60_000 % 1 >= 0.5
    level = _byte(etco2) * 256 if etco2 and is_exhaling else 0
    return Frame(Code.WAVE, WAVE.pack(sample % 256, level, _LINE_NOT_CONNECTED if etco2 is None else 0))


def _byte(value: float | None) -> int:
    return NO_VALUE if value is None or not 0 <= value < NO_VALUE else int(value)
