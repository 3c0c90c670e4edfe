"""Joins framing, conversation and decoding."""

from collections.abc import Iterator

from adapter.driver import Fault, Line, Output, Section
from device_drivers.capnostream.conversation import STATE_TABLE
from device_drivers.capnostream.decoding import Decoder
from device_drivers.capnostream.framing import Framing
from device_drivers.capnostream.simulator import CapnostreamSimulator
from device_drivers.toolbox.state_machine import StateMachineDriver, StateTable


class Capnostream(StateMachineDriver[Section]):
    kind = "capnograph"
    line = Line(baud=115200)
    simulator = CapnostreamSimulator

    def __init__(self, options: Section, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._framing = Framing()
        self._decoder = Decoder()

    def possible_channels(self) -> set[str]:
        return {"etco2", "fico2", "rr", "spo2", "pulse"}

    def state_table(self) -> StateTable:
        return STATE_TABLE

    def decode(self, data: bytes, now_ms: int) -> Iterator[Output]:
        for frame in self._framing.feed(data):
            yield from [frame] if isinstance(frame, Fault) else self._decoder.decode(frame, now_ms)

    def on_tick(self, now_ms: int) -> list[Output]:
        return [*self._decoder.capnogram.on_tick(now_ms), *super().on_tick(now_ms)]

    def on_close(self, now_ms: int) -> list[Output]:
        return [*self._decoder.capnogram.end_block(), *super().on_close(now_ms)]
