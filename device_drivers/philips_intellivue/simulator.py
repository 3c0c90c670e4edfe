"""A simulated monitor. Like the real one, it drops messages that come too fast or out of turn."""

import math
import struct
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from adapter.driver import Fault, Simulator, Source
from device_drivers.philips_intellivue import association
from device_drivers.philips_intellivue.association import Extension, Kind
from device_drivers.philips_intellivue.fields import TICKS_PER_MS, Attribute, Reader, attribute_list, sized
from device_drivers.philips_intellivue.framing import Framing
from device_drivers.philips_intellivue.messages import (
    CREATE_EVENT,
    MONITOR,
    Action,
    Command,
    Message,
    Operation,
    Polled,
)
from device_drivers.philips_intellivue.options import IntellivueOptions
from device_drivers.philips_intellivue.simulated_objects import Poll, SimulatedObjects, ticks_at
from device_drivers.philips_intellivue.waves import BLOCK_MS

_CREATE_EVERY_MS, _CREATE_ATTEMPTS = 3_000, 3
_RESULT_EVERY_MS = 1_024
_NO_SUCH_ACTION = 9


@dataclass
class _Association:
    extensions: int
    heard_ms: int
    create_due_ms: float
    creates_sent: int = 0
    is_confirmed: bool = False
    wave_ids: list[int] = field(default_factory=list)
    polled_ms: dict[int, int] = field(default_factory=dict)
    polls: dict[int, Poll] = field(default_factory=dict)


class IntellivueSimulator(Simulator[IntellivueOptions]):
    def __init__(self, options: IntellivueOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._framing = Framing(datagrams)
        self._objects = SimulatedObjects(source, started)
        self._association: _Association | None = None
        self._last_frames_ms = deque([-math.inf] * 4, maxlen=4)
        self._last_control_ms = -math.inf

    def on_bytes(self, data: bytes, now_ms: int) -> list[bytes]:
        replies = []
        for message in self._framing.feed(data):
            try:
                replies += self._drop(message.cause) if isinstance(message, Fault) else self._receive(message, now_ms)
            except struct.error:
                self._drop("malformed message")
        return [self._framing.wrap(reply) for reply in replies] + self.on_tick(now_ms)

    def on_tick(self, now_ms: int) -> list[bytes]:
        due = self._due(self._association, now_ms) if self._association else []
        return [self._framing.wrap(message) for message in due]

    def _drop(self, complaint: str) -> list[bytes]:
        self.complaints.append(complaint)
        return []

    def _abort(self, complaint: str) -> list[bytes]:
        self._association = None
        return [*self._drop(complaint), association.ABORTED]

    def _receive(self, message: bytes, now_ms: int) -> list[bytes]:
        if not self.datagrams and now_ms < self._last_frames_ms[0] + 128:
            return self._drop("more than 4 frames in 128 ms")
        self._last_frames_ms.append(now_ms)
        if message[0] != Kind.DATA:
            return self._control(message, now_ms)
        if not self._association:
            return self._drop("data message without an association")
        self._association.heard_ms = now_ms
        return self._serve(self._association, Message.from_bytes(message), now_ms)

    def _control(self, message: bytes, now_ms: int) -> list[bytes]:
        if now_ms < self._last_control_ms + 1000:
            return self._drop("more than one association message a second")
        self._last_control_ms = now_ms
        if message == association.RELEASE:
            was_open, self._association = self._association, None
            return [association.RELEASED] if was_open else []
        if message[0] != Kind.REQUEST or Reader(message).take("xB") != (len(message) - 2,):
            return self._drop("malformed message")
        if self._association:
            return [association.REFUSED]
        self._association = _Association(association.extensions_of(message), now_ms, now_ms)
        return [association.acceptance(self._association.extensions, self.datagrams)]

    def _serve(self, session: _Association, message: Message, now_ms: int) -> list[bytes]:
        kind = message.operation, message.command
        if kind == (Operation.RESULT, Command.CONFIRMED_EVENT) and message.invoke_id == 1:
            session.is_confirmed = True
            return []
        if not session.is_confirmed:
            return self._drop("request before the create event was confirmed")
        if kind == (Operation.INVOKE, Command.ACTION):
            return self._start_poll(session, message, now_ms)
        if kind == (Operation.INVOKE, Command.CONFIRMED_SET):
            labels = Reader(message.body[18:]).sized()
            session.wave_ids = [label.take("2xH")[0] for label in Reader(labels).items()]
            body = MONITOR + attribute_list({Attribute.WAVE_LIST: labels})
            return [Message(Operation.RESULT, message.invoke_id, message.command, body).to_bytes()]
        return self._drop("unknown command")

    def _start_poll(self, session: _Association, message: Message, now_ms: int) -> list[bytes]:
        request = Reader(message.body)
        action, number, polled, group = request.take("10xH2xH2xHH")
        if now_ms < session.polled_ms.get(polled, -math.inf) + 1000:
            return self._drop("more than one poll a second for a class")
        session.polled_ms[polled] = now_ms
        poll = Poll(message.invoke_id, action, number, polled, group, due_ms=now_ms, until_ms=now_ms)
        if action == Action.SINGLE_POLL:
            return self._objects.results(poll, session.wave_ids)
        needed = Extension.NUMERICS | Extension.WAVES if polled == Polled.WAVES else Extension.NUMERICS
        if action != Action.EXTENDED_POLL or session.extensions & needed != needed:
            self._drop("poll of a kind that was not negotiated")
            return [Message(Operation.ERROR, message.invoke_id, _NO_SUCH_ACTION, b"").to_bytes()]
        poll.until_ms += int.from_bytes(request.attributes().get(Attribute.POLL_DURATION, b"")) // TICKS_PER_MS
        if running := session.polls.get(polled):
            poll.due_ms = running.due_ms
        session.polls[polled] = poll
        return []

    def _due(self, session: _Association, now_ms: int) -> list[bytes]:
        if now_ms > session.heard_ms + association.TIMEOUT_MS:
            return self._abort("no keep-alive")
        if not session.is_confirmed:
            return self._announce(session, now_ms) if now_ms >= session.create_due_ms else []
        results = []
        for poll in session.polls.values():
            while poll.due_ms <= min(now_ms, poll.until_ms):
                results += self._objects.results(poll, session.wave_ids)
                poll.due_ms += BLOCK_MS if poll.polled == Polled.WAVES else _RESULT_EVERY_MS
                poll.sequence += 1
        session.polls = {polled: poll for polled, poll in session.polls.items() if now_ms <= poll.until_ms}
        return results

    def _announce(self, session: _Association, now_ms: int) -> list[bytes]:
        if session.creates_sent == _CREATE_ATTEMPTS:
            return self._abort("create event not confirmed")
        session.creates_sent += 1
        session.create_due_ms = now_ms + _CREATE_EVERY_MS
        monitor = MONITOR + attribute_list(self._objects.monitor(now_ms))
        body = MONITOR + ticks_at(now_ms) + CREATE_EVENT + sized(monitor)
        return [Message(Operation.INVOKE, 1, Command.CONFIRMED_EVENT, body).to_bytes()]
