"""The `ge-s5` driver: it sends the requests that are due, and decodes the records that arrive."""

import struct

from adapter.driver import Driver, Fault, Line, Output, Send
from device_drivers.ge_s5.codes import WAVE_TYPES
from device_drivers.ge_s5.conversation import Conversation
from device_drivers.ge_s5.decoding import Decoder
from device_drivers.ge_s5.framing import Framing, Record
from device_drivers.ge_s5.numerics import possible_channels
from device_drivers.ge_s5.options import S5Options
from device_drivers.ge_s5.simulator import S5Simulator


class GeS5(Driver[S5Options]):
    Options = S5Options
    line = Line(baud=19200, parity="even", rtscts=True)
    simulator = S5Simulator

    def __init__(self, options: S5Options, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._framing = Framing()
        self._conversation = Conversation([WAVE_TYPES[name] for name in options.waveforms])
        self._decoder = Decoder()

    def possible_channels(self) -> set[str]:
        return possible_channels()

    def on_open(self, now_ms: int) -> list[Output]:
        return self._send(self._conversation.start_requests(now_ms))

    def on_bytes(self, data: bytes, now_ms: int) -> list[Output]:
        outputs: list[Output] = []
        for record in self._framing.feed(data):
            outputs += [record] if isinstance(record, Fault) else self._receive(record, now_ms)
        return outputs

    def on_tick(self, now_ms: int) -> list[Output]:
        return self._send(self._conversation.due(now_ms))

    def on_close(self, now_ms: int) -> list[Output]:
        return self._send(self._conversation.stop_requests())

    def _send(self, records: list[Record]) -> list[Output]:
        return [] if self.listen_only else [Send(self._framing.wrap(record)) for record in records]

    def _receive(self, record: Record, now_ms: int) -> list[Output]:
        self._conversation.on_record(record, now_ms)
        try:
            return self._decoder.decode(record)
        except struct.error:
            return [Fault("malformed record")]
