"""The outbox: the reading path's cheap, ordered way into the store."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from itertools import islice
from sqlite3 import Connection
from typing import Concatenate, ParamSpec

from adapter.store.database import Operation, Store, StoreError
from adapter.store.jobs import count_discards
from adapter.store.records import Publication, publish

log = logging.getLogger(__name__)

P = ParamSpec("P")

MAX_WAITING = 20_000
"""How many writes wait in memory while the disk fails. MQTT's wait at the broker, so only serial devices get here."""
DISK_FAILED = "disk full or failing"
_GROUP = 500
_RETRY_S = 1.0


class Outbox:
    """Queues the pipeline's writes to the store, in order.

    Writes are numbered as they come, and `stored` says how many of them are on disk.
    """

    def __init__(self, store: Store, facility: str) -> None:
        self.facility = facility
        self.submitted = 0
        self.stored = 0
        self.on_writing: Callable[[list[Publication]], None] = lambda publications: None
        """Is told of publications that the store has been given. An operation that is called later finds them."""
        self.on_stored: Callable[[], None] = lambda: None
        self.overflow: dict[str, tuple[int, int, int]] = {}
        """By destination, what found no room here, until the store can count it: how many, first and last time."""
        self.failed_writes = 0
        self._store = store
        self._waiting: deque[Publication | Operation] = deque()
        self._callbacks: deque[tuple[int, Callable[[], object]]] = deque()
        self._wake = asyncio.Event()

    def publish(self, publication: Publication) -> None:
        if len(self._waiting) < (2 * MAX_WAITING if publication.body.event else MAX_WAITING):
            self._submit(publication)
            return
        time_ms = publication.time_ms
        for destination in publication.destinations:
            count, first_ms, last_ms = self.overflow.get(destination, (0, time_ms, time_ms))
            self.overflow[destination] = count + 1, min(first_ms, time_ms), max(last_ms, time_ms)

    def write(self, function: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Queue any other write that must keep its place among the publications."""
        if len(self._waiting) < 3 * MAX_WAITING:
            self._submit(lambda db: function(db, *args, **kwargs))
        else:
            self.failed_writes += 1

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    @property
    def is_behind(self) -> bool:
        """Whether sources that can wait should do so now, while there is still room for what they have in hand."""
        return len(self._waiting) >= MAX_WAITING // 4

    def when_stored(self, callback: Callable[[], object]) -> None:
        """Call back once all that was submitted so far is on disk."""
        if self.stored == self.submitted:
            callback()
        else:
            self._callbacks.append((self.submitted, callback))

    async def flushed(self) -> None:
        done = asyncio.Event()
        self.when_stored(done.set)
        await done.wait()

    async def run(self) -> None:
        size = _GROUP
        while True:
            await self._wake.wait()
            group = list(islice(self._waiting, size))
            try:
                await self._write(group)
            except StoreError:
                await asyncio.sleep(_RETRY_S)
                continue
            except Exception as error:  # one write that can never succeed must not block the rest
                if size := len(group) // 2:
                    continue
                self.failed_writes += 1
                log.error("a record could not be stored: %s", type(error).__name__)
            size = _GROUP
            for _ in group:
                self._waiting.popleft()
            self.stored += len(group)
            if not self._waiting:
                self._wake.clear()
            while self.overflow:
                destination, counted = self.overflow.popitem()
                self.write(count_discards, destination, DISK_FAILED, *counted)
            self.on_stored()
            while self._callbacks and self._callbacks[0][0] <= self.stored:
                self._callbacks.popleft()[1]()

    def _submit(self, item: Publication | Operation) -> None:
        self._waiting.append(item)
        self.submitted += 1
        self._wake.set()

    async def _write(self, group: list[Publication | Operation]) -> None:
        """Store a group. Consumers that it wakes get their messages ready in the same commit, which saves a sync."""
        with self._store.one_commit():
            written = self._store.call(self._write_group, group)
            self.on_writing([item for item in group if isinstance(item, Publication)])
            await asyncio.sleep(0)
        await written

    def _write_group(self, db: Connection, group: list[Publication | Operation]) -> None:
        if any(isinstance(item, Publication) for item in group):
            self._store.require_room(db)
        for item in group:
            publish(db, item, self.facility) if isinstance(item, Publication) else item(db)
