"""When to send the next request.

Theory of operation: the ventilator says nothing unasked and gives one reply to each request. There is no session to
open or close. So the driver asks, waits for the reply, and stays idle until the poll interval has passed since it
asked. A reply that does not come is given up, and the next request is all the recovery that is needed. A reply names
its own layout, so one that comes late is still read rightly.
"""

from enum import Enum, auto

SILENCE_MS = 3000
"""A reply that has not begun, or has stopped, for this long is given up."""
REPLY_LIMIT_MS = 15_000
"""A reply is given up after this long even if bytes still come. It allows for 1200 baud."""


class State(Enum):
    IDLE = auto()
    AWAITING_REPLY = auto()


class Event(Enum):
    POLL_DUE = auto()
    REPLY = auto()
    TIMEOUT = auto()


TRANSITIONS = {
    (State.IDLE, Event.POLL_DUE): State.AWAITING_REPLY,
    (State.IDLE, Event.REPLY): State.IDLE,
    (State.AWAITING_REPLY, Event.REPLY): State.IDLE,
    (State.AWAITING_REPLY, Event.TIMEOUT): State.IDLE,
}


class Conversation:
    def __init__(self, poll_interval_ms: int) -> None:
        self._state = State.IDLE
        self._poll_interval_ms = poll_interval_ms
        self._asked_ms: int | None = None

    def on_reply(self) -> None:
        self._move(Event.REPLY)

    def should_ask(self, now_ms: int, heard_ms: int) -> bool:
        """Whether a request is due. If so, it is taken as sent."""
        if self._asked_ms is not None:
            waited_ms = now_ms - self._asked_ms
            overdue = min(waited_ms, now_ms - heard_ms) >= SILENCE_MS or waited_ms >= REPLY_LIMIT_MS
            if self._state is State.AWAITING_REPLY and overdue:
                self._move(Event.TIMEOUT)
            if self._state is not State.IDLE or waited_ms < self._poll_interval_ms:
                return False
        self._move(Event.POLL_DUE)
        self._asked_ms = now_ms
        return True

    def _move(self, event: Event) -> None:
        self._state = TRANSITIONS[self._state, event]
