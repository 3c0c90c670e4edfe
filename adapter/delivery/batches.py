"""Has one destination's messages made ready in batches, so that one disk sync serves many.

Batches grow only while all goes well. At full size, the next is made ready while the receiver answers the one before.
All that is ready is dropped as soon as it may be out of date.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from sqlite3 import Connection

from adapter.delivery.render import Renderer
from adapter.delivery.results import SETTLE_WITHIN_S, UnwrittenResults
from adapter.store import jobs
from adapter.store.database import Store
from adapter.store.jobs import AttemptResult, Blocked, Ready

MAX_BATCH = 64
_BATCH_AT_EVENT = 8

_Batch = tuple[list[Ready], bool]
"""The messages, and whether more jobs may be queued."""


class Batches:
    """`on_more` is called when the queue has jobs that are not in `ready`."""

    def __init__(
        self,
        store: Store,
        renderer: Renderer,
        results: UnwrittenResults,
        wall_ms: Callable[[], int],
        on_more: Callable[[], None],
    ) -> None:
        self.ready: deque[Ready] = deque()
        self.is_dropped = False
        """Whether `drop` has been called since the last `fetch` began."""
        self._store, self._renderer, self._results = store, renderer, results
        self._wall_ms, self._on_more = wall_ms, on_more
        self._size = 1
        self._last_was_full = False
        self._preparing: asyncio.Future[_Batch] | None = None
        self._last_made: list[Ready] = []
        """Only the store's thread uses it."""

    async def fetch(self, blocked: Blocked, for_event: bool) -> None:
        """Fill `ready`, which must be empty. Call `wait_for_store` just before."""
        if for_event:  # it is not to wait while a large batch of vitals is made ready behind it
            self._size = min(self._size, _BATCH_AT_EVENT)
        self.is_dropped = False
        await self._prepare(blocked)

    @property
    def may_fetch_ahead(self) -> bool:
        is_store_asked = self._preparing or self._results.is_writing
        return self._last_was_full and not is_store_asked and len(self.ready) <= MAX_BATCH

    def fetch_ahead(self, blocked: Blocked) -> None:
        """Begin to make the next batch ready. No message may be in flight, since its job would be taken again."""
        self._prepare(blocked._replace(jobs=[ready.job.id for ready in self.ready]))

    async def wait_for_next(self) -> bool:
        """Say whether there is a further message, after waiting for it if it is being made ready."""
        if not self.ready and self._preparing and not self.is_dropped:
            await asyncio.wait([self._preparing])
        return bool(self.ready)

    async def wait_for_store(self) -> None:
        """Wait for what the store was asked. A result whose write fails must be back before its job is taken again."""
        if self._preparing:
            await asyncio.wait([self._preparing])
        await self._results.wait_for_writes()

    def drop(self) -> None:
        """Give back the messages that are ready, and those that are being made ready."""
        if self._preparing and not self.is_dropped:
            # At once, or the change that follows would take them for sent. If this fails they stay "possibly sent".
            self._store.call(self._give_back_last_made).add_done_callback(asyncio.Future.exception)
            self._on_more()
        for result in _not_tried(self.ready):
            self._results.add(result, SETTLE_WITHIN_S)
            self._on_more()
        self.ready.clear()
        self.is_dropped, self._last_was_full = True, False

    def shrink(self) -> None:
        """Go on with one message at a time, since an attempt has failed."""
        self._size = 1

    def _prepare(self, blocked: Blocked) -> asyncio.Future[_Batch]:
        """Have a batch made ready, in the same transaction that writes the results so far."""
        results = self._results.take()
        self._preparing = self._store.call(self._settle_and_render, results, blocked, self._size, self._wall_ms())
        self._preparing.add_done_callback(partial(self._on_prepared, results))
        return self._preparing

    def _settle_and_render(
        self, db: Connection, results: list[AttemptResult], blocked: Blocked, size: int, now_ms: int
    ) -> _Batch:
        self._last_made = []
        jobs.settle(db, results)
        self._store.space.free_room_if_short(db)
        self._last_made, has_more = self._renderer.prepare(db, blocked, size, now_ms)
        return self._last_made, has_more

    def _give_back_last_made(self, db: Connection) -> None:
        jobs.settle(db, _not_tried(self._last_made))

    def _on_prepared(self, results: list[AttemptResult], prepared: asyncio.Future[_Batch]) -> None:
        self._preparing, self._last_was_full = None, False
        if prepared.cancelled():
            return
        if prepared.exception():  # after `fetch_ahead`, the next `fetch` meets it again and reports it
            self._results.put_back(results)
            return
        if self.is_dropped:
            return
        batch, has_more = prepared.result()
        self.ready += batch
        if has_more:
            self._last_was_full = self._size == MAX_BATCH
            self._size = min(2 * self._size, MAX_BATCH)
            self._on_more()


def _not_tried(batch: Iterable[Ready]) -> list[AttemptResult]:
    return [AttemptResult(job.id, revision, message.receipt) for job, revision, message in batch]
