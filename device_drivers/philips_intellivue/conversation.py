"""What the driver says to the monitor, and when.

ASSOCIATING: it repeats the association request. ACCEPTED: it waits for the MDS create event, in which the monitor
identifies itself. ASSOCIATED: it repeats each poll request until it is answered, and renews it before it runs out.
RELEASING: the monitor seems to serve an earlier association, so the next message is a release request.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum

from adapter.driver import Fault
from device_drivers.philips_intellivue import association, messages
from device_drivers.philips_intellivue.association import Extension, Kind
from device_drivers.philips_intellivue.messages import Group, Message, Operation, Polled, poll

FRAME_GAP_MS = 100
"""The monitor drops a fifth frame within 128 ms."""
ASSOCIATE_EVERY_MS = 2_000
"""The monitor drops a second request or release within 1 s."""
RETRY_MS = 3_000
KEEP_ALIVE_MS = 3_000
POLL_DURATION_MS = 30_000
RENEW_POLL_MS = 20_000

State = Enum("State", "ASSOCIATING ACCEPTED ASSOCIATED RELEASING")
Event = Enum("Event", "ACCEPT REFUSE RELEASE_OR_ABORT CREATE_EVENT DATA CONTROL_SENT TIMEOUT")
# For each event, the next state by the present one. A state that is not listed stays as it is.
TRANSITIONS: dict[Event, dict[State, State]] = {
    Event.ACCEPT: dict.fromkeys(State, State.ACCEPTED),
    Event.REFUSE: dict.fromkeys(State, State.RELEASING),
    Event.RELEASE_OR_ABORT: dict.fromkeys(State, State.ASSOCIATING),
    Event.CREATE_EVENT: dict.fromkeys(State, State.ASSOCIATED),
    Event.DATA: {State.ASSOCIATING: State.RELEASING, State.ACCEPTED: State.RELEASING},
    Event.CONTROL_SENT: {State.RELEASING: State.ASSOCIATING, State.ACCEPTED: State.ASSOCIATING},
    Event.TIMEOUT: {State.ASSOCIATED: State.ASSOCIATING},
}


@dataclass
class _Request:
    message: Message
    every_ms: float
    sent_ms: float = -math.inf
    answered: bool = False

    def is_due(self, now_ms: int) -> bool:
        return now_ms >= self.sent_ms + (self.every_ms if self.answered else RETRY_MS)

    def send(self, now_ms: int) -> bytes:
        if self.answered:
            # A new invoke id, or the running poll's results would pass for the answer to a renewal that was lost.
            self.message = replace(self.message, invoke_id=(self.message.invoke_id + 0x100) % 0x10000)
        self.sent_ms, self.answered = now_ms, False
        return self.message.to_bytes()


class Conversation:
    def __init__(self, wave_ids: list[int], datagrams: bool) -> None:
        self._wave_ids = wave_ids
        self._wanted = Extension.NUMERICS | Extension.WAVES if wave_ids else Extension.NUMERICS
        self._association_request = association.request(self._wanted, datagrams)
        self._sent_ms = self._heard_ms = self._associate_at_ms = -math.inf
        self._state = State.ASSOCIATING
        self._forget_association()

    def _forget_association(self) -> None:
        self._granted = int(self._wanted)
        self._requests: list[_Request] = []
        self._confirmation: Message | None = None

    def _advance(self, event: Event) -> None:
        self._state = TRANSITIONS[event].get(self._state, self._state)

    @property
    def is_associated(self) -> bool:
        return self._state is State.ASSOCIATED

    def on_control(self, message: bytes, now_ms: int) -> list[Fault]:
        self._forget_association()
        if message[0] == Kind.ACCEPTED:
            self._advance(Event.ACCEPT)
            self._granted = association.extensions_of(message)
            self._associate_at_ms = now_ms + association.TIMEOUT_MS
            return [Fault(f"{denied.name} not granted".lower()) for denied in self._wanted & ~self._granted]
        if message[0] == Kind.REFUSED:
            self._advance(Event.REFUSE)
            return [Fault("association refused")]  # usually because an earlier one is still open
        self._advance(Event.RELEASE_OR_ABORT)
        return [Fault("association aborted")] if message[0] == Kind.ABORTED else []

    def on_message(self, message: Message, now_ms: int) -> list[Fault]:
        self._heard_ms = now_ms
        self._advance(Event.CREATE_EVENT if message.is_create_event else Event.DATA)
        if message.is_create_event:
            self._confirmation = messages.confirmation(message)
            self._requests = self._requests or self._poll_requests()
        elif self.is_associated and message.operation == Operation.ERROR:
            return [Fault("request refused")]
        else:
            for request in self._requests:
                request.answered |= request.message.invoke_id == message.invoke_id
        return []

    def next_message(self, now_ms: int) -> bytes | None:
        if self.is_associated and now_ms > self._heard_ms + association.TIMEOUT_MS:
            self._advance(Event.TIMEOUT)
            self._forget_association()
        if now_ms < self._sent_ms + FRAME_GAP_MS:
            return None
        message = self._next_request(now_ms) if self.is_associated else self._next_control(now_ms)
        if message:
            self._sent_ms = now_ms
        return message

    def _next_control(self, now_ms: int) -> bytes | None:
        if now_ms < self._associate_at_ms:
            return None
        self._associate_at_ms = now_ms + ASSOCIATE_EVERY_MS
        message = association.RELEASE if self._state is State.RELEASING else self._association_request
        self._advance(Event.CONTROL_SENT)
        return message

    def _next_request(self, now_ms: int) -> bytes | None:
        if message := self._confirmation:
            self._confirmation = None
            return message.to_bytes()
        for request in self._requests:
            if request.is_due(now_ms):
                return request.send(now_ms)
        return None

    def _poll_requests(self) -> list[_Request]:
        requests = [
            _Request(poll(1, Polled.NUMERICS, Group.OBSERVED_VALUES, POLL_DURATION_MS), RENEW_POLL_MS),
            _Request(poll(2, Polled.ALERTS, Group.ALARM_LISTS, POLL_DURATION_MS), RENEW_POLL_MS),
            # The keep-alive also follows the monitor's clock and notices demo mode.
            _Request(poll(3, Polled.MONITOR, Group.CLOCK_AND_MODE), KEEP_ALIVE_MS),
        ]
        if self._wanted & self._granted & Extension.WAVES:
            requests.append(_Request(messages.choose_waves(4, self._wave_ids), math.inf))
            requests.append(_Request(poll(5, Polled.WAVES, Group.ALL, POLL_DURATION_MS), RENEW_POLL_MS))
        return requests
