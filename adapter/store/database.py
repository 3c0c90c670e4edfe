"""The store's one owner: a thread that runs operations in the order given, and commits them in groups."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from adapter.core.clock import monotonic_ms
from adapter.core.errors import UsageError
from adapter.core.threads import in_thread
from adapter.store import integrity, salvage
from adapter.store.checksums import StoreDamaged
from adapter.store.connection import error_code, inspect_store, is_damage, is_disk_failure, open_store
from adapter.store.folder_lock import FolderLock
from adapter.store.space import Space, checkpoint_if_due

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[[sqlite3.Connection], Any]
_Call = tuple[Operation, asyncio.Future[Any]]

FILE = "vitalgate.db"


class StoreError(Exception):
    """The disk failed an operation. Nothing of it was done, and it may be tried again."""


class Store:
    def __init__(self, folder: Path, monotonic: Callable[[], int] = monotonic_ms) -> None:
        """Take the folder's lock. The database opens with the first operation."""
        self.folder = folder
        self._file = folder / FILE
        self.space = Space(self._file)
        """For use inside an operation."""
        self.failure = ""
        """Why the last write failed, until one succeeds with room to spare."""
        self.last_failure: tuple[str, float] | None = None
        self.long_task = ""
        """Set while an upgrade or a salvage keeps all operations waiting."""
        self.suspects_damage = False
        """An operation has failed in a way that damage could explain, and `inspect` has not run since."""
        self.on_salvaged: Callable[[], object] = lambda: None
        """Called on the store's thread when a damaged store has been replaced with what could be saved of it."""
        self._salvages = 0
        self._inspecting = threading.Lock()
        self._monotonic_ms = monotonic
        self._uptime_offset_ms = 0
        self._db: sqlite3.Connection | None = None
        self._queue: SimpleQueue[list[_Call] | None] = SimpleQueue()
        self._gathered: list[_Call] | None = None
        self._lock = FolderLock(folder)
        self.instance_id = self._lock.instance_id
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    @property
    def obstacle(self) -> str:
        """Why operations fail or have to wait; empty if nothing is in their way."""
        return self.long_task or self.failure

    def call(
        self, function: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Queue `function(db, ...)` now. It happens whole or not at all, and is on disk when the future is done."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        call: _Call = (lambda db: function(db, *args, **kwargs)), future
        if self._gathered is None:
            self._queue.put([call])
        else:
            self._gathered.append(call)
        return future

    @contextmanager
    def one_commit(self) -> Iterator[None]:
        """Let the operations that any task calls meanwhile share a commit. None of them starts before the end."""
        gathered: list[_Call] = []
        self._gathered = gathered
        try:
            yield
        finally:
            self._gathered = None
            self._queue.put(gathered)

    async def inspect(self) -> None:
        """Read the whole store on another thread, and deal with any damage that is found."""

        def read() -> list[int] | StoreDamaged:
            with self._inspecting:
                try:
                    return inspect_store(self._file)
                except StoreDamaged as damage:
                    return damage

        def act(db: sqlite3.Connection, found: list[int] | StoreDamaged) -> None:
            if self._salvages != salvages:  # what was found has been dealt with
                return
            if isinstance(found, StoreDamaged):
                raise found
            integrity.erase_records(db, found)

        self.suspects_damage, salvages = False, self._salvages
        await self.call(act, await in_thread(read))

    def close(self) -> None:
        """Finish the operations that are queued, close the database, and release the folder's lock."""
        self._queue.put(None)
        self._thread.join()
        self._lock.close()

    def require_room(self, db: sqlite3.Connection) -> None:
        """For an operation that adds to the backlog: fail as on a full disk if only the headroom is left."""
        self.space.free_room_if_short(db)
        if not self.space.has_room_for_readings(db):
            raise _sqlite_error(sqlite3.SQLITE_FULL)

    def _serve(self) -> None:
        closing = False
        while not closing:
            taken = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            closing = None in taken
            if group := [call for calls in taken for call in calls or ()]:
                results = self._commit([operation for operation, _ in group])
                futures = [future for _, future in group]
                with suppress(RuntimeError):  # the loop has closed
                    futures[0].get_loop().call_soon_threadsafe(_resolve, futures, results)
                if self._db:
                    checkpoint_if_due(self._db, self._file, is_busy=not self._queue.empty())
        self._disconnect()

    def _commit(self, operations: list[Operation], may_retry: bool = True) -> list[Any]:
        """Run the operations in one transaction, and give a result or an exception for each."""
        try:
            db = self._db = self._db or self._connect()
            written = db.total_changes
            self.space.limit_growth(db)
            db.execute("BEGIN")
            results = [operation(db) for operation in operations]
            recovered = self.failure and db.total_changes > written and self.space.has_recovered(db)
            db.execute("COMMIT")
        except Exception as error:
            return self._recover(error, operations, may_retry)
        except SystemExit:  # it would end this thread, and leave every later operation waiting
            return self._recover(RuntimeError("it called sys.exit"), operations, may_retry)
        if recovered:
            log.warning("the store can be written again")
            self.failure = ""
        return results

    def _recover(self, error: Exception, operations: list[Operation], may_retry: bool) -> list[Any]:
        """Roll a failed transaction back, remove the cause if that is possible, and try its operations again."""
        if self._db:
            with suppress(sqlite3.Error):
                self._db.rollback()
        if is_damage(error) and may_retry:
            return self._salvage_and_commit(error, operations)
        if is_damage(error) or is_disk_failure(error) or (isinstance(error, OSError) and not self._db):
            if may_retry and self._make_room():
                self._note_failure(error)
                return self._commit(operations, may_retry=False)
            error = self._note_failure(error)
        elif not isinstance(error, UsageError):  # our own fault, unless an inspection finds otherwise
            self.suspects_damage = True
        if len(operations) > 1:  # one operation's failure is not the others'
            return [self._commit([operation], may_retry)[0] for operation in operations]
        return [error]

    def _salvage_and_commit(self, damage: Exception, operations: list[Operation]) -> list[Any]:
        log.error(
            "the store is damaged: %s", damage if isinstance(damage, StoreDamaged) else "SQLite finds it malformed"
        )
        self._disconnect()
        try:
            salvage.mark_due(self._file)
        except OSError as error:
            return [self._note_failure(error)] * len(operations)
        return self._commit(operations, may_retry=False)

    def _note_failure(self, error: Exception) -> StoreError:
        """Remember a failure of the disk for `status`, and give the error that its operations are to raise."""
        is_full = error_code(error) == sqlite3.SQLITE_FULL
        cause = "the disk is full" if is_full else f"the disk is full or failing ({error})"
        if not self.failure:
            log.error("the store cannot be written: %s", cause)
        self.failure, self.last_failure = cause, (cause, time.monotonic())
        return StoreError(cause)

    def _make_room(self) -> bool:
        """Free what room can be freed without loss. True if another attempt is worthwhile."""
        if self._db:
            with suppress(sqlite3.Error):  # lets the write-ahead log reuse the space that it has
                self._db.execute("PRAGMA wal_checkpoint(RESTART)")
        return self.space.delete_reserve()

    def _connect(self) -> sqlite3.Connection:
        """Open the database, after any salvage that is due, and define `uptime()` for its SQL."""
        try:
            if salvage.is_due(self._file):
                self.long_task = "it was damaged, and is being salvaged"
                with self._inspecting:
                    salvage.salvage(self._file)
                self._salvages += 1
                self.on_salvaged()
            db = open_store(self._file, on_upgrade=lambda: setattr(self, "long_task", "it is being upgraded"))
        finally:
            self.long_task = ""
        (uptime_ms,) = db.execute("SELECT coalesce(max(value), 0) FROM meta WHERE key = 'uptime'").fetchone()
        self._uptime_offset_ms = uptime_ms - self._monotonic_ms()
        db.create_function("uptime", 0, lambda: self._monotonic_ms() + self._uptime_offset_ms)
        return db

    def _disconnect(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
            self._db = None


def _sqlite_error(code: int) -> sqlite3.Error:
    error = sqlite3.OperationalError()
    error.sqlite_errorcode = code
    return error


def _resolve(futures: list[asyncio.Future[Any]], results: list[Any]) -> None:
    for future, result in zip(futures, results, strict=True):
        if future.cancelled():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
