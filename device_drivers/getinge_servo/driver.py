"""Joins framing, conversation and session: it turns each frame into an event, and sends each new state's command."""

from collections.abc import Iterator

from adapter.driver import Alarms, Driver, Fault, Line, Output, Send, shipped_table
from device_drivers.getinge_servo.channels import ChannelLists
from device_drivers.getinge_servo.conversation import ESCAPING, SILENCE_MS, WAITING, Conversation, Event, State
from device_drivers.getinge_servo.decoding import Malformed
from device_drivers.getinge_servo.framing import ESCAPE, Data, Error, ErrorCode, Form, Model, Receiver, text_frame
from device_drivers.getinge_servo.options import ServoOptions
from device_drivers.getinge_servo.session import Session
from device_drivers.getinge_servo.simulator import ServoSimulator
from device_drivers.getinge_servo.tables import FIXED_SCALES, MODELS

_ERROR_CAUSES = {code.value: f"ventilator error: {code.name.lower().replace('_', ' ')}" for code in ErrorCode}


class GetingeServo(Driver[ServoOptions]):
    Options = ServoOptions
    kind = "ventilator"
    line = Line(baud=9600, parity="even")
    simulator = ServoSimulator

    def __init__(self, options: ServoOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._receiver = Receiver()
        self._conversation = Conversation(options.poll_interval, listen_only)
        self._session = self._configured_session()
        self._heard_ms = 0

    def possible_channels(self) -> set[str]:
        return {row["channel"] for row in shipped_table("devices/getinge-servo-values.csv") if row["group"] != "curves"}

    def on_open(self, now_ms: int) -> Iterator[Output]:
        return self._move(Event.LOST, now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        self._heard_ms = now_ms
        if self._conversation.state in ESCAPING:
            return
        self._receiver.feed(data)
        while frame := self._receiver.next_frame(self._session.reply_form(self._conversation.state)):
            match frame:
                case Data():
                    yield from self._on_data(frame, now_ms)
                case Model():
                    yield from self._on_model(frame, now_ms)
                case Error():
                    yield from self._on_error(frame, now_ms)
                case Fault():
                    yield frame
                    yield from self._move(Event.DAMAGED, now_ms)

    def on_tick(self, now_ms: int) -> Iterator[Output]:
        if now_ms - self._heard_ms >= SILENCE_MS:
            self._session.forget_settings()
            yield from self._drop_unfinished()
        if event := self._conversation.timer_event(now_ms, self._heard_ms):
            yield from self._move(event, now_ms)

    def on_close(self, now_ms: int) -> Iterator[Output]:
        if self._conversation.state is State.STREAMING and not self.listen_only:
            yield Send(ESCAPE)

    def _on_data(self, data: Data, now_ms: int) -> Iterator[Output]:
        state = self._conversation.state
        is_block = self._session.reply_form(state) is Form.BLOCKS
        try:
            yield from (
                self._session.read_block(data.payload) if is_block else self._session.read_reply(state, data.payload)
            )
        except Malformed:
            yield Fault("does not fit the channel list" if is_block else "unexpected reply")
            yield from self._move(Event.LOST, now_ms)
        else:
            if not is_block:
                yield from self._move(Event.DONE, now_ms)

    def _on_model(self, model: Model, now_ms: int) -> Iterator[Output]:
        dialect = MODELS.get(model.name.lower().removeprefix("servo-"))
        if self.listen_only:  # whatever the state, the other host has started anew
            yield from self._move(Event.LOST, now_ms)
            if any(self.options.lists.values()):  # that host is not this driver, so its steps cannot be followed
                return
        if dialect and not model.has_fault:
            self._session = Session(ChannelLists(dialect), model.name, self.options.waveforms)
            yield from self._move(Event.MODEL, now_ms)
        else:
            yield Fault("ventilator reports an internal fault" if dialect else "unknown model")
            yield from self._move(Event.LOST, now_ms)

    def _on_error(self, error: Error, now_ms: int) -> Iterator[Output]:
        if error.code != ErrorCode.STANDBY:
            if error.code != ErrorCode.ABORTED:  # the ordinary answer to an escape
                yield Fault(_ERROR_CAUSES.get(error.code, "ventilator error"))
            events = {ErrorCode.BAD_CHECKSUM.value: Event.DAMAGED, ErrorCode.NO_CHANNEL_LIST.value: Event.LOST}
            yield from self._move(events.get(error.code, Event.REFUSED), now_ms)
            return
        yield self._session.enter_standby()
        if self._conversation.state is State.POLLING_ALARMS:  # it reports none in standby, so the last ones end
            yield Alarms([])
        yield from self._move(Event.STANDBY, now_ms)

    def _move(self, event: Event, now_ms: int) -> Iterator[Output]:
        """Goes to the next state, and does what entering it takes."""
        self._conversation.move(event, now_ms)
        state = self._conversation.state
        if state is State.OVERHEARING:
            self._session = self._configured_session()
        elif state in ESCAPING:
            yield from self._drop_unfinished()
            yield Send(ESCAPE)
        elif state not in WAITING:
            if not (command := self._session.command(state)):
                yield from self._move(Event.DONE, now_ms)
            elif not self.listen_only:
                yield from self._drop_unfinished()  # what came before a command is not its reply
                yield Send(text_frame(command))

    def _drop_unfinished(self) -> Iterator[Fault]:
        if self._receiver.clear():
            yield Fault("cut-off frame")

    def _configured_session(self) -> Session:
        """Make a session from the options, for a stream that another host has set up."""
        if not (dialect := self.options.dialect):
            return Session(ChannelLists())
        return Session(ChannelLists(dialect, self.options.lists, FIXED_SCALES[dialect], self.options.sample_period))
