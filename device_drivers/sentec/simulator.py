"""A SenTec monitor that sends its online text once it is asked."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from adapter.driver import Source, Splitter
from device_drivers.sentec.conversation import ONLINE_OFF, ONLINE_ON
from device_drivers.sentec.decoding import BANNER, CLOCK
from device_drivers.sentec.options import SentecOptions
from device_drivers.toolbox.paced import PacedSimulator

_RESTING_TCPCO2 = 42.0
_MMHG_PER_KPA = 7.50062


class SentecSimulator(PacedSimulator[SentecOptions]):
    def __init__(self, options: SentecOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self.online = False
        self._commands = Splitter(64, rb"\r\n")

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        replies = []
        for command in self._commands.feed(data):
            if command == ONLINE_ON.strip():
                self.online = True
                replies.append(f"{BANNER}\r\n".encode())
            elif command == ONLINE_OFF.strip():
                self.online = False
            else:
                self.complaints.append("a command that may change a setting")
        return replies

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        return super().on_tick(now_ms) if self.online else ()

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        tcpco2 = values.get("tcpco2", _RESTING_TCPCO2)
        if tcpco2 is not None and self.options.co2_unit == "kPa":
            tcpco2 /= _MMHG_PER_KPA
        if values.get("spo2") is None:
            columns = ["---", "---", "---", "---", "-/-", "SO"]
        else:
            columns = [_column(values["spo2"], 0), _column(tcpco2, 1), _column(values.get("pulse"), 0), "1.20", "4"]
        return ("\t".join([f"{clock:{CLOCK}}", *columns]) + "\r\n").encode()


def _column(value: float | None, decimals: int) -> str:
    return "---" if value is None else f"{value:.{decimals}f}"
