"""Joins framing, conversation and the two decoders."""

from collections.abc import Iterator

from adapter.driver import Fault, Output, shipped_table
from device_drivers.medtronic_bis.conversation import ASCII, BINARY
from device_drivers.medtronic_bis.framing import Framing, Packet
from device_drivers.medtronic_bis.lines import LineDecoder
from device_drivers.medtronic_bis.options import BisOptions
from device_drivers.medtronic_bis.packets import decode_packet
from device_drivers.medtronic_bis.simulator import BisSimulator
from device_drivers.toolbox.state_machine import StateMachineDriver, StateTable


class MedtronicBis(StateMachineDriver[BisOptions]):
    Options = BisOptions
    kind = "eeg"
    simulator = BisSimulator

    def __init__(self, options: BisOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._framing = Framing()
        self._lines = LineDecoder()

    def possible_channels(self) -> set[str]:
        return {row["channel"] for row in shipped_table("devices/medtronic-bis-values.csv")}

    def state_table(self) -> StateTable:
        return BINARY if self.options.protocol == "binary" else ASCII

    def decode(self, data: bytes, now_ms: int) -> Iterator[Output]:
        for frame in self._framing.feed(data):
            match frame:
                case Fault():
                    yield frame
                case Packet():
                    yield from decode_packet(frame)
                case bytes():
                    yield from self._lines.decode(frame)
