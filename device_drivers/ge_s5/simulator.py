"""A level-10 monitor's side of the conversation. It sends nothing unasked, and ignores what a real one would."""

import math
import struct
from datetime import datetime, timedelta

from adapter.driver import Fault, Simulator, Source
from device_drivers.ge_s5 import simulated_records
from device_drivers.ge_s5.codes import WAVES
from device_drivers.ge_s5.conversation import (
    ALARMS_ON_CHANGE,
    DISPLAYED_VALUES,
    SHORTEST_INTERVAL_S,
    START_WAVES,
    STOP_ALARMS,
)
from device_drivers.ge_s5.decoding import ALARM_STATUS, EPOCH
from device_drivers.ge_s5.framing import END_OF_LIST, Framing, MainType, Record
from device_drivers.ge_s5.options import MOST_SAMPLES_A_SECOND, S5Options
from device_drivers.multiparameter.patient import Cuff

_LEVEL = 10
_ONCE, _STOP = -1, 0
_WAVE_BLOCK_MS = 200
_ALARM_CHANGES_APART_MS = 2_000
_REQUEST_SIZES: dict[int, int] = {MainType.NUMERICS: 9, MainType.WAVES: 32, MainType.ALARMS: 12}


class S5Simulator(Simulator[S5Options]):
    def __init__(self, options: S5Options, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._framing = Framing()
        self._cuff = Cuff(source)
        self._numerics_due_ms = self._waves_due_ms = self._alarms_due_ms = math.inf
        self._asked_once_ms = -math.inf
        self._interval_s = self._class_bits = self._alarm_command = 0
        self._wave_types: list[int] = []
        self._alarms_sent = b""

    def on_bytes(self, data: bytes, now_ms: int) -> list[bytes]:
        for record in self._framing.feed(data):
            if complaint := record.cause if isinstance(record, Fault) else self._handle_request(record, now_ms):
                self.complaints.append(complaint)
        return self.on_tick(now_ms)

    def on_tick(self, now_ms: int) -> list[bytes]:
        seconds = (self.started.replace(tzinfo=None) + timedelta(milliseconds=now_ms) - EPOCH) // timedelta(seconds=1)
        due = {
            MainType.NUMERICS: self._numerics(now_ms, seconds) if now_ms >= self._numerics_due_ms else [],
            MainType.WAVES: self._waves(now_ms) if now_ms >= self._waves_due_ms else [],
            MainType.ALARMS: self._alarms(now_ms) if now_ms >= self._alarms_due_ms else [],
        }
        return [self._framing.wrap(Record(kind, parts, _LEVEL, seconds)) for kind, parts in due.items() if parts]

    def _handle_request(self, record: Record, now_ms: int) -> str | None:
        """Carries out a request, and returns what was wrong with it, if anything."""
        if [(kind, len(data)) for kind, data in record.subrecords] != [(0, _REQUEST_SIZES.get(record.main_type))]:
            return "malformed request"
        request = record.subrecords[0][1]
        if record.main_type == MainType.NUMERICS:
            return self._request_numerics(request, now_ms)
        if record.main_type == MainType.WAVES:
            return self._request_waves(request, now_ms)
        (self._alarm_command,) = struct.unpack_from("<h", request)
        self._alarms_sent, self._alarms_due_ms = b"", math.inf if self._alarm_command == STOP_ALARMS else now_ms
        return None

    def _request_numerics(self, request: bytes, now_ms: int) -> str | None:
        kind, interval_s, class_bits = struct.unpack_from("<BhI", request)
        if kind != DISPLAYED_VALUES:
            return None
        if interval_s == _ONCE:
            if now_ms < self._asked_once_ms + SHORTEST_INTERVAL_S * 1000:
                return "second single request within 5 s"
            self._asked_once_ms = now_ms
        elif interval_s != _STOP and interval_s < SHORTEST_INTERVAL_S:
            return "interval under 5 s"
        self._interval_s, self._class_bits = interval_s, class_bits
        self._numerics_due_ms = math.inf if interval_s == _STOP else now_ms
        return None

    def _request_waves(self, request: bytes, now_ms: int) -> str | None:
        command, types = struct.unpack_from("<h2x8s", request)
        asked = types.partition(bytes([END_OF_LIST]))[0] if command == START_WAVES else b""
        self._wave_types = []
        self._waves_due_ms = now_ms + _WAVE_BLOCK_MS
        for wave_type in asked:
            if wave_type not in WAVES:
                return "unknown waveform"
            if sum(WAVES[each].rate_hz for each in (*self._wave_types, wave_type)) > MOST_SAMPLES_A_SECOND:
                return "more than 600 samples a second"
            self._wave_types.append(wave_type)
        return None

    def _numerics(self, now_ms: int, seconds: int) -> list[tuple[int, bytes]]:
        self._numerics_due_ms = math.inf if self._interval_s == _ONCE else now_ms + self._interval_s * 1000
        self._cuff.update(now_ms)
        vitals = {**self.source(now_ms), **self._cuff.result}
        basic = simulated_records.basic_class(vitals, cuff_age_ms=now_ms - self._cuff.measured_ms)
        # The lowest bit switches the basic class off; the others switch theirs on.
        classes = [number for number in range(4) if (self._class_bits ^ 1) >> number & 1]
        return [
            (DISPLAYED_VALUES, struct.pack("<I270s2xH", seconds, b"" if number else basic, number << 8))
            for number in classes
        ]

    def _waves(self, now_ms: int) -> list[tuple[int, bytes]]:
        start_ms = int(self._waves_due_ms) - _WAVE_BLOCK_MS
        self._waves_due_ms = max(self._waves_due_ms + _WAVE_BLOCK_MS, now_ms)
        vitals = self.source(now_ms)
        return [
            (wave_type, simulated_records.wave_block(WAVES[wave_type], vitals, start_ms, _WAVE_BLOCK_MS))
            for wave_type in self._wave_types
        ]

    def _alarms(self, now_ms: int) -> list[tuple[int, bytes]]:
        alarms = simulated_records.alarm_list(self.source(now_ms))
        if alarms == self._alarms_sent:
            return []
        self._alarms_sent = alarms
        follows_changes = self._alarm_command == ALARMS_ON_CHANGE
        self._alarms_due_ms = now_ms + _ALARM_CHANGES_APART_MS if follows_changes else math.inf
        return [(ALARM_STATUS, alarms)]
