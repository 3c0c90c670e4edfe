"""Joins line splitting, conversation and decoding."""

from collections.abc import Iterator

from adapter.driver import Fault, Line, Output, Splitter, shipped_table
from device_drivers.sentec.conversation import STATE_TABLE
from device_drivers.sentec.decoding import decode_line
from device_drivers.sentec.options import SentecOptions
from device_drivers.sentec.simulator import SentecSimulator
from device_drivers.toolbox.state_machine import StateMachineDriver, StateTable

_LONGEST_LINE = 256


class Sentec(StateMachineDriver[SentecOptions]):
    Options = SentecOptions
    kind = "other"
    line = Line(baud=115200)
    simulator = SentecSimulator

    def __init__(self, options: SentecOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(_LONGEST_LINE)

    def possible_channels(self) -> set[str]:
        return {row["channel"] for row in shipped_table("devices/sentec-columns.csv")}

    def advice(self) -> Iterator[tuple[str, str]]:
        if not self.options.co2_unit:
            yield "co2_unit", 'without it no CO2 is charted; set "mmHg" or "kPa", as on the screen of the monitor'

    def state_table(self) -> StateTable:
        return STATE_TABLE

    def decode(self, data: bytes, now_ms: int) -> Iterator[Output]:
        for line in self._lines.feed(data):
            yield from [line] if isinstance(line, Fault) else decode_line(line, self.options.co2_unit)
