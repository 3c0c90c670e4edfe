"""A made-up thermometer. Each second it prints `$T,36.8*4F`: degrees or `OFF`, and the sum of the bytes between."""

import re
from collections.abc import Iterable
from typing import Literal

from adapter.driver import Driver, Fault, Line, Output, Readings, Section, Simulator, Splitter

_FRAME = re.compile(rb"\$(?P<body>T,(?P<degrees>\d+\.\d|OFF))\*(?P<checksum>[0-9A-F]{2})")
_LONGEST_LINE = 32


def _checksum(body: bytes) -> bytes:
    return b"%02X" % (sum(body) % 256)


class ThermometerOptions(Section):
    unit: Literal["degC", "degF"] = "degC"
    """What the thermometer is set to; its lines do not say."""


class ThermometerSimulator(Simulator[ThermometerOptions]):
    _due_ms = 0

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        if now_ms >= self._due_ms:
            self._due_ms = now_ms + 1000
            degrees = self.source(now_ms).get("temp")
            if degrees is not None and self.options.unit == "degF":
                degrees = degrees * 1.8 + 32
            body = b"T,OFF" if degrees is None else b"T,%.1f" % degrees
            yield b"$%s*%s\r\n" % (body, _checksum(body))


class Thermometer(Driver[ThermometerOptions]):
    Options = ThermometerOptions
    line = Line(baud=4800)
    simulator = ThermometerSimulator

    def __init__(self, options: ThermometerOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(_LONGEST_LINE)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        return [line if isinstance(line, Fault) else self._decode(line) for line in self._lines.feed(data)]

    def _decode(self, line: bytes) -> Output:
        frame = _FRAME.fullmatch(line)
        if not frame:
            return Fault("not a whole line")
        if frame["checksum"] != _checksum(frame["body"]):
            return Fault("bad checksum")
        if frame["degrees"] == b"OFF":
            return Readings({"temp": None}, note="probe off")
        return Readings({"temp": float(frame["degrees"])}, units={"temp": self.options.unit})
