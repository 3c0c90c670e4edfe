"""The `draeger-medibus` driver: it passes frames to `Conversation`, which replies, and `Session`, which decodes."""

from collections.abc import Iterator

from adapter.driver import Driver, Fault, Line, Output, Send, shipped_table
from device_drivers.draeger_medibus import realtime
from device_drivers.draeger_medibus.conversation import SILENCE_MS, Conversation
from device_drivers.draeger_medibus.decoding import Malformed
from device_drivers.draeger_medibus.framing import BAD_COMMAND, BAD_RESPONSE, Code, Command, Flow, Receiver, Response
from device_drivers.draeger_medibus.options import MedibusOptions
from device_drivers.draeger_medibus.session import Session
from device_drivers.draeger_medibus.simulator import MedibusSimulator

_CURVE_PAUSE_MS = 500
"""Curves that stop for this long have a gap, which no block may span."""


class DraegerMedibus(Driver[MedibusOptions]):
    Options = MedibusOptions
    line = Line(baud=9600, parity="even")
    kind = "ventilator"
    simulator = MedibusSimulator

    def __init__(self, options: MedibusOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._receiver = Receiver()
        self._heard_ms = self._curve_heard_ms = 0
        self._new_session(0)

    def possible_channels(self) -> set[str]:
        return {row["channel"] for row in shipped_table("devices/draeger-values.csv")} - {""} | {"vent_mode"}

    def on_open(self, now_ms: int) -> Iterator[Output]:
        self._heard_ms = now_ms
        self._conversation.initialise(now_ms)
        yield from self._writes(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        self._heard_ms = now_ms
        for received in self._receiver.feed(data):
            try:
                match received:
                    case bytes():
                        self._curve_heard_ms = now_ms
                        yield from self._session.curves.feed(received)
                    case Response():
                        yield from self._on_response(received, now_ms)
                    case Command():
                        yield from self._on_command(received, now_ms)
                    case Flow():
                        self._conversation.on_flow(received, now_ms)
                    case Fault():
                        if received is BAD_COMMAND:
                            self._conversation.answer(Code.NAK)
                        elif received is BAD_RESPONSE:
                            self._conversation.on_failure()
                        yield received
            except Malformed:
                yield Fault("malformed payload")
        yield from self._writes(now_ms)

    def on_tick(self, now_ms: int) -> Iterator[Output]:
        if self._curve_heard_ms and now_ms - self._curve_heard_ms >= _CURVE_PAUSE_MS:
            self._curve_heard_ms = 0
            yield from self._session.curves.flush()
        if self.listen_only:
            broken = now_ms - self._heard_ms >= SILENCE_MS
        else:
            broken = self._conversation.is_broken(now_ms, self._heard_ms)
        if broken:
            yield from self._restart_session(now_ms)
            self._receiver = Receiver()
            yield from self.on_open(now_ms)
        yield from self._writes(now_ms)

    def on_close(self, now_ms: int) -> Iterator[Output]:
        yield from self._session.curves.flush()
        if not self.listen_only:
            yield Send(Command(Code.STOP).to_bytes())

    def _new_session(self, now_ms: int) -> None:
        self._session = Session(self.options, self.listen_only)
        self._conversation = Conversation(self._session.plan, self.options.poll_interval, now_ms)

    def _restart_session(self, now_ms: int) -> Iterator[Output]:
        yield from self._session.curves.flush()
        self._new_session(now_ms)

    def _on_command(self, command: Command, now_ms: int) -> Iterator[Output]:
        if command.code in (Code.INITIALISE, Code.STOP):
            yield from self._restart_session(now_ms)
        self._conversation.answer(command.code)
        match command.code:
            case Code.INITIALISE:
                self._conversation.establish(now_ms)
            case Code.CURVES_CHANGED:
                yield from self._session.forget_curves()
                self._conversation.send(realtime.enable(0))
            case Code.CHOOSE_CURVES if self.listen_only:
                self._session.choice = realtime.read_choice(command.argument)

    def _on_response(self, response: Response, now_ms: int) -> Iterator[Output]:
        if response.code == Code.INITIALISE and (self.listen_only or not self._conversation.established):
            yield from self._restart_session(now_ms)
            self._conversation.establish(now_ms)
        self._conversation.on_response(response.code, now_ms)
        yield from self._session.read(response)
        choice = self._session.choice
        if response.code == Code.NAK:
            yield Fault("command refused")
        elif response.code == Code.OFFER_CURVES and choice and not self.listen_only:
            self._conversation.ask_next(Command(Code.CHOOSE_CURVES, realtime.write_choice(choice)))
        elif response.code == Code.CHOOSE_CURVES:
            self._conversation.send(realtime.enable(len(choice)))

    def _writes(self, now_ms: int) -> Iterator[Send]:
        if not self.listen_only:
            yield from map(Send, self._conversation.due(now_ms, self._receiver.inside_response))
