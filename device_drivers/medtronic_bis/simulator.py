"""A BIS monitor that sends once it is asked, in the protocol that the options name."""

import struct
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from adapter.driver import Source
from device_drivers.medtronic_bis.conversation import (
    SEND_DATA,
    SEND_VARIABLES,
    SEND_VERSION,
    STOP_OUTPUT,
    STOP_VARIABLES,
)
from device_drivers.medtronic_bis.framing import Framing, Kind, Packet
from device_drivers.medtronic_bis.lines import CLOCK, COMBINED_CHANNEL
from device_drivers.medtronic_bis.options import BisOptions
from device_drivers.medtronic_bis.packets import LAYOUTS, PROCESSED_VARIABLES
from device_drivers.medtronic_bis.values import QUANTITIES, SQI
from device_drivers.toolbox.paced import PacedSimulator

_ANAESTHETISED = {
    "bis": 45.0,
    SQI: 95.0,
    "bis_suppression_ratio": 0.0,
    "bis_spectral_edge": 14.0,
    "bis_total_power": 62.0,
    "bis_emg": 28.0,
}
_LOW_LIMIT, _HIGH_LIMIT = 30, 70
_SETTING_NAMES = ["DSC", "PIC", "Filters", "Alarm", "Lo-Limit", "Hi-Limit", "Silence"]
_CHANNEL_NAMES = ["SR", "SEF", "BISBIT", "BIS", "TOTPOW", "EMGLOW", "SQI", "IMPEDNCE", "ARTF2"]
_CHANNEL_LABELS = ["Ch. 1", "Ch. 2", COMBINED_CHANNEL]


class BisSimulator(PacedSimulator[BisOptions]):
    def __init__(self, options: BisOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self.sending = False
        self._is_binary = options.protocol == "binary"
        self.period_ms = 1000 if self._is_binary else 5000
        self._framing = Framing()
        self._counter = 0

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        if self._is_binary:
            return [self._answer_packet(frame) for frame in self._framing.feed(data)]
        clock = self.started + timedelta(milliseconds=now_ms)
        return [line for command in data for line in self._answer_command(bytes([command]), clock)]

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        return super().on_tick(now_ms) if self.sending else ()

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        numbers = {channel: values.get(channel, usual) or 0.0 for channel, usual in _ANAESTHETISED.items()}
        if "bis" in values and values["bis"] is None:
            numbers[SQI] = 0.0  # with no signal, the other numbers still look plausible
        return self._packet(numbers) if self._is_binary else _data_line(numbers, clock)

    def _answer_packet(self, request: object) -> bytes:
        if request not in (SEND_VARIABLES, STOP_VARIABLES):
            self.complaints.append("not a request to start or stop the data")
            return Packet(Kind.REFUSAL).to_bytes()
        self.sending = request == SEND_VARIABLES
        return Packet(Kind.ACKNOWLEDGEMENT).to_bytes()

    def _answer_command(self, command: bytes, clock: datetime) -> list[bytes]:
        if command == SEND_VERSION:
            return [_line(["VERSION", f"{clock:{CLOCK}}", *["1.00"] * 6, "SIMULATED"])]
        if command in (SEND_DATA, STOP_OUTPUT):
            self.sending = command == SEND_DATA
            return _header() if self.sending else []
        self.complaints.append("an unknown command")
        return []

    def _packet(self, numbers: Mapping[str, float]) -> bytes:
        length, combined = LAYOUTS[PROCESSED_VARIABLES]
        body = bytearray(length)
        for row in QUANTITIES:
            raw = round(numbers[row["channel"]] * int(row["binary_divisor"]))
            struct.pack_into("<" + row["binary_type"], body, combined + int(row["binary_offset"]), raw)
        self._counter = (self._counter + 1) & 0xFFFF
        return Packet(Kind.DATA, PROCESSED_VARIABLES, bytes(body)).to_bytes(self._counter)


def _header() -> list[bytes]:
    labels = [field for label in _CHANNEL_LABELS for field in [label, *[""] * (len(_CHANNEL_NAMES) - 1)]]
    return [
        _line(["S_HDR3", *[""] * len(_SETTING_NAMES), *labels]),
        _line(["TIME", *_SETTING_NAMES, *_CHANNEL_NAMES * len(_CHANNEL_LABELS)]),
    ]


def _data_line(numbers: Mapping[str, float], clock: datetime) -> bytes:
    bis = numbers["bis"]
    alarm = "None" if not numbers[SQI] or _LOW_LIMIT <= bis <= _HIGH_LIMIT else "Low" if bis < _LOW_LIMIT else "High"
    settings = ["10", "27", "On", alarm, str(_LOW_LIMIT), str(_HIGH_LIMIT), "No"]
    texts = {row["ascii_header"]: f"{numbers[row['channel']]:8.1f}" for row in QUANTITIES}
    channel = [texts.get(name, "0") for name in _CHANNEL_NAMES]
    return _line([f"{clock:{CLOCK}}", *settings, *channel * len(_CHANNEL_LABELS)])


def _line(fields: list[str]) -> bytes:
    return ("".join(f"{field:8}|" for field in fields) + "\r\n\0").encode()
