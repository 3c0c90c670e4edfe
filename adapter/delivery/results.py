"""Keeps the results of a consumer's attempts in memory for a moment, so that they can share a write with others."""

import asyncio
from collections.abc import Callable
from math import inf

from adapter.store import jobs
from adapter.store.database import Store
from adapter.store.jobs import AttemptResult

SETTLE_WITHIN_S = 0.25
"""How long results wait for a write that they can share."""
SETTLE_ACCEPTED_VITALS_WITHIN_S = 5.0
"""Long enough for a small ward's next reading. After a crash meanwhile, the message is repeated under its id."""


class UnwrittenResults:
    """The results that the store does not have yet. If a write fails they are kept, and `on_failure` is called."""

    def __init__(self, store: Store, on_failure: Callable[[], None]) -> None:
        self._store, self._on_failure = store, on_failure
        self._results: list[AttemptResult] = []
        self._timer: asyncio.TimerHandle | None = None
        self._timer_s = inf
        self._writes: set[asyncio.Future[None]] = set()

    def add(self, result: AttemptResult, within_s: float) -> None:
        """Keep a result, and write it within this time unless it is taken before."""
        self._results.append(result)
        if within_s < self._timer_s:
            self._cancel_timer()
            self._timer, self._timer_s = asyncio.get_running_loop().call_later(within_s, self.write), within_s

    def take(self) -> list[AttemptResult]:
        """Hand over the results, for the caller to write with something else."""
        self._cancel_timer()
        results, self._results = self._results, []
        return results

    def put_back(self, results: list[AttemptResult]) -> None:
        """Keep results whose write has failed, ahead of any later ones."""
        self._results[:0] = results

    def write(self) -> None:
        """Write the results straight to the store, so that they come before whatever is asked of it next."""
        results = self.take()

        def keep_if_failed(written: asyncio.Future[None]) -> None:
            self._writes.remove(written)
            if written.exception():
                self.put_back(results)
                self._on_failure()

        if results:
            self._writes.add(written := self._store.call(jobs.settle, results))
            written.add_done_callback(keep_if_failed)

    @property
    def is_writing(self) -> bool:
        return bool(self._writes)

    async def wait_for_writes(self) -> None:
        while self._writes:
            await asyncio.wait(self._writes)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_s = None, inf
