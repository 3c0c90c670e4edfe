"""Joins the conversation and the readers. Each line shows which port it is from, so a capture needs no option."""

from collections.abc import Iterator

from adapter.driver import Driver, Fault, Identity, Output, Send, Splitter, shipped_table
from device_drivers.puritan_bennett.alarms import AlarmReader
from device_drivers.puritan_bennett.conversation import Conversation
from device_drivers.puritan_bennett.framing import LONGEST_REPLY, Reply, is_reply, read_reply
from device_drivers.puritan_bennett.options import PuritanBennettOptions
from device_drivers.puritan_bennett.simulator import PuritanBennettSimulator
from device_drivers.puritan_bennett.values import ValueReader
from device_drivers.puritan_bennett.waveforms import WaveformReader

_IDENTITY_FIELD = 6
_GAP_MS = 1000
"""What comes after a pause this long is not joined to what came before it."""


class PuritanBennett(Driver[PuritanBennettOptions]):
    Options = PuritanBennettOptions
    kind = "ventilator"
    simulator = PuritanBennettSimulator

    def __init__(self, options: PuritanBennettOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._splitter = Splitter(LONGEST_REPLY)
        self._conversation = Conversation(options.poll_interval)
        self._alarms = AlarmReader()
        self._waveforms = WaveformReader()
        # A capture shows all that it holds. For the chart, a result that was there at the start has no time.
        self._values = ValueReader(gives_first_results=listen_only)
        self._identity: Identity | None = None
        self._heard_ms = self._replied_ms = 0

    def possible_channels(self) -> set[str]:
        return (
            {row["channel"] for row in shipped_table("devices/puritan-bennett-values.csv")} - {""}
            if self.options.port == "dci"
            else set()
        )

    def on_open(self, now_ms: int) -> Iterator[Output]:
        return self.on_tick(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        self._heard_ms = now_ms
        for line in self._splitter.feed(data):
            if isinstance(line, Fault):
                yield line
            elif is_reply(line):
                self._conversation.on_reply()
                yield from self._on_reply(read_reply(line), now_ms)
            else:
                yield from self._waveforms.read(line)

    def on_tick(self, now_ms: int) -> Iterator[Output]:
        if now_ms - self._heard_ms >= _GAP_MS:
            yield from self._end_of_input()
        polls = self.options.port == "dci" and not self.listen_only
        if polls and self._conversation.should_ask(now_ms, self._heard_ms):
            yield Send(f"{self.options.request}\r".encode())

    def on_close(self, now_ms: int) -> Iterator[Output]:
        return self._end_of_input()

    def _end_of_input(self) -> Iterator[Output]:
        yield from self._waveforms.interrupt()
        if self._splitter.feed(b"\r"):
            yield Fault("cut-off frame")

    def _on_reply(self, reply: Reply | Fault, now_ms: int) -> Iterator[Output]:
        if isinstance(reply, Fault):
            yield reply
            return
        model, _, serial = reply.field(_IDENTITY_FIELD).partition(" ")
        identity = Identity(serial.strip() or None, f"Puritan Bennett {model}" if model else None)
        was_away = now_ms - self._replied_ms > self.options.poll_interval + self.silent_after_ms
        if self._identity and (was_away or identity != self._identity):  # a result may be old, or another patient's
            self._values = ValueReader(gives_first_results=False)
        self._replied_ms = now_ms
        if identity != self._identity:
            self._identity = identity
            yield identity
        yield from self._values.read(reply)
        yield from self._alarms.read(reply)
