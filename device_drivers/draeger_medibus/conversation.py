"""The host's side of a session: what to send, and when.

Either side opens a session with INITIALISE. Both then send commands, one at a time, and both must answer every
command. A line that stays quiet for 3 s ends the session and raises an alarm at the bedside.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable

from device_drivers.draeger_medibus.framing import Code, Command, Response

SILENCE_MS = 3000
"""A line that is quiet, or suspended, for this long is broken."""
RESPONSE_MS = 10_000
"""A whole response is due within this."""
PAUSE_MS = 200
"""Devices need this after each step of the handshake."""
_IDLE_MS = 1000
"""With nothing to ask for this long, send NOP."""
_LAST_CHANCE_MS = 2500
"""A response that has not begun is given up on after this much of our own silence, to keep the line alive."""
_FAILURES_TO_RESTART = 5
"""Commands in a row that were refused or not answered."""
_FAILURES_TO_SKIP = 3
"""A request that fails this often, and has never worked, is one that this device does not serve."""
_ESSENTIAL = (Code.MEASURED_1, Code.ALARMS_1, Code.NOP)

_OUR_IDENTITY = b"0161'vitalgate'01.00:06.00"


class Conversation:
    """One session, from the first INITIALISE on. `plan` gives the requests of each poll."""

    def __init__(self, plan: Callable[[], Iterable[Command]], poll_interval_ms: int, now_ms: int) -> None:
        self.established = False
        self._plan = plan
        self._poll_interval_ms = poll_interval_ms
        self._unsent = deque[bytes](maxlen=16)
        self._requests = deque[Command]()
        self._awaited: int | None = None
        self._suspended_ms: int | None = None
        self._asked_ms = self._sent_ms = self._next_command_ms = self._next_poll_ms = now_ms
        self._served = set[int](_ESSENTIAL)
        self._failures = Counter[int]()
        self._failures_in_a_row = 0

    def initialise(self, now_ms: int) -> None:
        self._ask(Command(Code.INITIALISE), now_ms)

    def establish(self, now_ms: int) -> None:
        self.established = True
        self._next_command_ms = now_ms + PAUSE_MS

    def send(self, data: bytes) -> None:
        self._unsent.append(data)

    def answer(self, code: int) -> None:
        self.send(Response(code, _OUR_IDENTITY if code == Code.IDENTIFY else b"").to_bytes())

    def ask_next(self, command: Command) -> None:
        self._requests.appendleft(command)

    def on_response(self, code: int, now_ms: int) -> None:
        if code == Code.NAK:
            self.on_failure()
        elif code == self._awaited:
            self._awaited, self._failures_in_a_row = None, 0
            self._served.add(code)
            if code == Code.IDENTIFY:
                self._next_command_ms = now_ms + PAUSE_MS

    def on_failure(self) -> None:
        """The awaited response will not come. The next poll asks again."""
        if self.established and self._awaited is not None:
            self._failures[self._awaited] += 1
            self._failures_in_a_row += 1
            self._awaited = None

    def suspend(self, now_ms: int) -> None:
        if self._suspended_ms is None:
            self._suspended_ms = now_ms

    def resume(self) -> None:
        self._suspended_ms = None

    def cancel(self) -> None:
        self._unsent.clear()
        self.on_failure()

    def is_broken(self, now_ms: int, heard_ms: int) -> bool:
        if self._suspended_ms is not None:
            return now_ms - self._suspended_ms >= SILENCE_MS
        silent = now_ms - heard_ms >= SILENCE_MS
        if self.established:
            return silent or self._failures_in_a_row >= _FAILURES_TO_RESTART
        return now_ms - self._asked_ms >= (SILENCE_MS if silent else RESPONSE_MS)

    def due(self, now_ms: int, response_has_begun: bool) -> list[bytes]:
        """What must be written now."""
        if self._suspended_ms is not None:
            return []
        quiet_too_long = now_ms - self._sent_ms >= _LAST_CHANCE_MS and not (response_has_begun or self._unsent)
        if quiet_too_long or now_ms - self._asked_ms >= RESPONSE_MS:
            self.on_failure()
        free = self.established and self._awaited is None and now_ms >= self._next_command_ms
        if free and (command := self._next_command(now_ms)):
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
        return Command(Code.NOP) if now_ms - self._sent_ms >= _IDLE_MS else None

    def _ask(self, command: Command, now_ms: int) -> None:
        self._awaited, self._asked_ms = command.code, now_ms
        self.send(command.to_bytes())
