"""Sends to an engine's standby while the engine is down, and goes back when it has returned.

Only one of the two is connected at a time, since a pair of engines may take a second connection for a second sender.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from adapter.delivery.contract import Listener, Outcome, Sender, Verdict

RETURN_AFTER_S = 10.0
"""The least time on the standby before the first engine is tried again."""
_WAIT_FACTOR = 10
"""After a try that was slow to fail, the wait is so many times its length. Little time is then lost to trying."""


class FailoverSender(Sender):
    def __init__(
        self, first: Sender, standby: Sender, listener: Listener, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._first, self._standby, self._listener, self._clock = first, standby, listener, clock
        self._current = first
        self._return_at = 0.0

    async def connect(self) -> Outcome | None:
        stays_on_standby = self._current is self._standby and self._clock() < self._return_at
        if stays_on_standby and not await self._standby.connect():
            return None
        await self._use(self._first)
        started = self._clock()
        if not (failure := await self._first.connect()):
            self._listener.on_standby("")
            return None
        await self._leave_first(failure, started)
        if standby_failure := await self._standby.connect():
            return replace(standby_failure, cause=f"{failure.cause}, and the standby too: {standby_failure.cause}")
        return None

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        if failure := await self.connect():
            return failure
        started = self._clock()
        outcome = await self._current.send(message_id, payload)
        if outcome.verdict is Verdict.UNAVAILABLE:  # it takes connections but no messages, so the other is next
            if self._current is self._first:
                await self._leave_first(outcome, started)
            else:
                self._return_at = 0
        return outcome

    async def close(self) -> None:
        await self._current.close()

    async def _leave_first(self, failure: Outcome, started: float) -> None:
        now = self._clock()
        self._return_at = now + max(RETURN_AFTER_S, _WAIT_FACTOR * (now - started))
        self._listener.on_standby(failure.cause)
        await self._use(self._standby)

    async def _use(self, sender: Sender) -> None:
        if sender is not self._current:
            await self._current.close()
            self._current = sender
