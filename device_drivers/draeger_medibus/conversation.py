"""The host's side of a session: what to send, and when.

A session is CLOSED until either side sends INITIALISE (ICC), and INITIALISING while ours is unanswered. Then it is IDLE
or AWAITING_RESPONSE, since each side sends one command at a time and must answer all of the other's. In any state the
device may suspend our sending (DC1). A line that stays quiet for 3 s ends the session and raises an alarm at the
bedside. No transition leads back: after ICC, STOP or a broken line, the driver makes a new `Conversation`.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from enum import Enum

from device_drivers.draeger_medibus.framing import Code, Command, Flow, Response

SILENCE_MS = 3000
"""A line that is quiet, or suspended, for this long is broken."""
RESPONSE_TIMEOUT_MS = 10_000
"""A whole response is due within this."""
HANDSHAKE_PAUSE_MS = 200
"""Devices need this after each step of the handshake."""
_NOP_AFTER_MS = 1000
"""With nothing to ask for this long, send NOP."""
_RESPONSE_START_TIMEOUT_MS = 2500
"""A response that has not begun is given up on after this much of our own silence, to keep the line alive."""
_FAILURES_TO_RESTART = 5
"""Commands in a row that were refused or not answered."""
_FAILURES_TO_SKIP = 3
"""A request that fails this often, and has never worked, is one that this device does not serve."""
_ESSENTIAL = (Code.MEASURED_1, Code.ALARMS_1, Code.NOP)
_OUR_IDENTITY = b"0161'vitalgate'01.00:06.00"

State = Enum("State", "CLOSED INITIALISING IDLE AWAITING_RESPONSE")
Event = Enum("Event", "COMMAND_SENT INITIALISED RESPONSE FAILURE")
# For each event, the next state by the present one. A state that is not listed ignores the event.
TRANSITIONS: dict[Event, dict[State, State]] = {
    Event.COMMAND_SENT: {State.CLOSED: State.INITIALISING, State.IDLE: State.AWAITING_RESPONSE},
    Event.INITIALISED: {State.CLOSED: State.IDLE},
    Event.RESPONSE: {State.AWAITING_RESPONSE: State.IDLE},
    Event.FAILURE: {State.AWAITING_RESPONSE: State.IDLE},
}


class Conversation:
    """One session, from the first INITIALISE on. `plan` gives the requests of each poll."""

    def __init__(self, plan: Callable[[], Iterable[Command]], poll_interval_ms: int, now_ms: int) -> None:
        self._state = State.CLOSED
        self._plan = plan
        self._poll_interval_ms = poll_interval_ms
        self._unsent = deque[bytes](maxlen=16)
        self._requests = deque[Command]()
        self._last_command: int = Code.INITIALISE
        self._suspended_ms: int | None = None
        self._asked_ms = self._sent_ms = self._next_command_ms = self._next_poll_ms = now_ms
        self._served = set[int](_ESSENTIAL)
        self._failures = Counter[int]()
        self._failures_in_a_row = 0

    @property
    def established(self) -> bool:
        return self._state in (State.IDLE, State.AWAITING_RESPONSE)

    def _advance(self, event: Event) -> bool:
        """Makes the event's transition, and says whether the present state had one."""
        previous, self._state = self._state, TRANSITIONS[event].get(self._state, self._state)
        return previous in TRANSITIONS[event]

    def initialise(self, now_ms: int) -> None:
        self._ask(Command(Code.INITIALISE), now_ms)

    def establish(self, now_ms: int) -> None:
        self._advance(Event.INITIALISED)
        self._next_command_ms = now_ms + HANDSHAKE_PAUSE_MS

    def send(self, data: bytes) -> None:
        self._unsent.append(data)

    def answer(self, code: int) -> None:
        self.send(Response(code, _OUR_IDENTITY if code == Code.IDENTIFY else b"").to_bytes())

    def ask_next(self, command: Command) -> None:
        self._requests.appendleft(command)

    def on_response(self, code: int, now_ms: int) -> None:
        if code == Code.NAK:
            self.on_failure()
        elif code == self._last_command and self._advance(Event.RESPONSE):
            self._failures_in_a_row = 0
            self._served.add(code)
            if code == Code.IDENTIFY:
                self._next_command_ms = now_ms + HANDSHAKE_PAUSE_MS

    def on_failure(self) -> None:
        """Counts the last command as refused or unanswered. The next poll sends it again."""
        if self._advance(Event.FAILURE):
            self._failures[self._last_command] += 1
            self._failures_in_a_row += 1

    def on_flow(self, flow: Flow, now_ms: int) -> None:
        if flow is Flow.CANCEL:
            self._unsent.clear()
            self.on_failure()
        elif flow is Flow.RESUME:
            self._suspended_ms = None
        elif flow is Flow.SUSPEND and self._suspended_ms is None:
            self._suspended_ms = now_ms

    def is_broken(self, now_ms: int, heard_ms: int) -> bool:
        if self._suspended_ms is not None:
            return now_ms - self._suspended_ms >= SILENCE_MS
        silent = now_ms - heard_ms >= SILENCE_MS
        if self.established:
            return silent or self._failures_in_a_row >= _FAILURES_TO_RESTART
        return now_ms - self._asked_ms >= (SILENCE_MS if silent else RESPONSE_TIMEOUT_MS)

    def due(self, now_ms: int, response_has_begun: bool) -> list[bytes]:
        """Returns the frames to write now, including the next command if one is due."""
        if self._suspended_ms is not None:
            return []
        overdue = now_ms - self._sent_ms >= _RESPONSE_START_TIMEOUT_MS and not (response_has_begun or self._unsent)
        if overdue or now_ms - self._asked_ms >= RESPONSE_TIMEOUT_MS:
            self.on_failure()
        if self._state is State.IDLE and now_ms >= self._next_command_ms and (command := self._next_command(now_ms)):
            self._ask(command, now_ms)
        writes = list(self._unsent)
        if writes:
            self._unsent.clear()
            self._sent_ms = now_ms
        return writes

    def _next_command(self, now_ms: int) -> Command | None:
        if not self._requests and now_ms >= self._next_poll_ms:
            self._next_poll_ms = now_ms + self._poll_interval_ms
            self._requests.extend(
                request
                for request in self._plan()
                if request.code in self._served or self._failures[request.code] < _FAILURES_TO_SKIP
            )
        if self._requests:
            return self._requests.popleft()
        return Command(Code.NOP) if now_ms - self._sent_ms >= _NOP_AFTER_MS else None

    def _ask(self, command: Command, now_ms: int) -> None:
        self._advance(Event.COMMAND_SENT)
        self._last_command, self._asked_ms = command.code, now_ms
        self.send(command.to_bytes())
