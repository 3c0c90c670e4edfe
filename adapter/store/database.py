"""The store's one owner: a thread that runs operations in the order given, and commits them in groups."""

import asyncio
import fcntl
import logging
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import DecodeError

from adapter.core.clock import monotonic_ms
from adapter.store.schema import has_its_columns, migrate
from adapter.store.space import LOG_BYTES, PAGE_BYTES, Space

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[[sqlite3.Connection], Any]

FILE = "vitalgate.db"
_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "journal_mode = WAL",
    f"journal_size_limit = {LOG_BYTES}",
    "synchronous = FULL",
    "secure_delete = ON",
    "temp_store = MEMORY",
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DISK = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_BUSY,
)


class StoreError(Exception):
    """The disk failed an operation. Nothing of it was done, and it may be tried again."""


class StoreInUse(Exception):
    """Another process has the store."""


class Store:
    def __init__(self, folder: Path, monotonic: Callable[[], int] = monotonic_ms) -> None:
        """Take the folder's lock. The database opens with the first operation."""
        self.folder = folder
        self.space = Space(folder / FILE)
        """For use inside an operation."""
        self.failure = ""
        """Why the last write failed, until one succeeds with room to spare."""
        self.last_failure: tuple[str, float] | None = None
        self.on_replaced: Callable[[], object] = lambda: None
        """Called on the store's thread when a damaged store has made way for an empty one."""
        self._monotonic_ms = monotonic
        self._uptime_offset_ms = 0
        self._db: sqlite3.Connection | None = None
        self._queue: SimpleQueue[tuple[Operation, asyncio.Future[Any]] | None] = SimpleQueue()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(folder / "instance", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise StoreInUse(f"{folder} is in use by another vitalgate") from None
        # The lock file holds the instance's name too, where it outlives damage to the database.
        self.instance_id = os.read(self._lock, 64).decode(errors="ignore").strip()
        if not self.instance_id:
            self.instance_id = secrets.token_hex(6)
            with suppress(OSError):
                os.write(self._lock, self.instance_id.encode())
                os.fsync(self._lock)
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    @property
    def obstacle(self) -> str:
        """Why operations fail or have to wait; empty if nothing is in their way."""
        return self.failure

    def call(
        self, function: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Queue `function(db, ...)` now. It happens whole or not at all, and is on disk when the future is done."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.put((lambda db: function(db, *args, **kwargs), future))
        return future

    def close(self) -> None:
        """Finish what is queued, and let go."""
        self._queue.put(None)
        self._thread.join()
        os.close(self._lock)

    def require_room(self, db: sqlite3.Connection) -> None:
        """For an operation that adds to the backlog: fail as on a full disk if only the headroom is left."""
        self.space.make_way(db)
        if not self.space.takes_readings(db):
            raise _sqlite_error(sqlite3.SQLITE_FULL)

    def _serve(self) -> None:
        closing = False
        while not closing:
            taken = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            closing = None in taken
            if group := [item for item in taken if item]:
                results = self._commit([operation for operation, _ in group])
                futures = [future for _, future in group]
                with suppress(RuntimeError):  # the loop has closed
                    futures[0].get_loop().call_soon_threadsafe(_resolve, futures, results)
        self._disconnect()

    def _commit(self, operations: list[Operation], may_retry: bool = True) -> list[Any]:
        """A result or an exception for each operation."""
        try:
            db = self._db = self._db or self._connect()
            written = db.total_changes
            self.space.limit(db)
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
        if self._db:
            with suppress(sqlite3.Error):
                self._db.rollback()
        code = _code_of(error)
        if code in _DAMAGE and may_retry:
            self._set_aside()
            return self._commit(operations, may_retry=False)
        if code in _DAMAGE + _DISK or (isinstance(error, OSError) and not self._db):
            if may_retry and self._make_room():
                self._note_failure(error, code)
                return self._commit(operations, may_retry=False)
            error = self._note_failure(error, code)
        if len(operations) > 1:  # one operation's failure is not the others'
            return [self._commit([operation], may_retry)[0] for operation in operations]
        return [error]

    def _note_failure(self, error: Exception, code: int) -> StoreError:
        cause = "the disk is full" if code == sqlite3.SQLITE_FULL else f"the disk is full or failing ({error})"
        if not self.failure:
            log.error("the store cannot be written: %s", cause)
        self.failure, self.last_failure = cause, (cause, time.monotonic())
        return StoreError(cause)

    def _make_room(self) -> bool:
        if self._db:
            with suppress(sqlite3.Error):  # lets the write-ahead log reuse the space that it has
                self._db.execute("PRAGMA wal_checkpoint(RESTART)")
        return self.space.spend_reserve()

    def _connect(self) -> sqlite3.Connection:
        path = self.folder / FILE
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite gives its other files the same mode
        db = sqlite3.connect(path, isolation_level=None, cached_statements=256)
        try:
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
            migrate(db)
            if not has_its_columns(db):
                raise _sqlite_error(sqlite3.SQLITE_CORRUPT)
            if damaged_files(self.folder):  # no job of the old store, still in flight, may settle one of this store
                first_job = "SELECT 'jobs', ? WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'jobs')"
                db.execute(f"INSERT INTO sqlite_sequence {first_job}", (time.time_ns() // 1_000_000,))
            (uptime_ms,) = db.execute("SELECT coalesce(max(value), 0) FROM meta WHERE key = 'uptime'").fetchone()
        except Exception:
            db.close()
            raise
        self._uptime_offset_ms = uptime_ms - self._monotonic_ms()
        db.create_function("uptime", 0, lambda: self._monotonic_ms() + self._uptime_offset_ms)
        return db

    def _disconnect(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
            self._db = None

    def _set_aside(self) -> None:
        name = f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}.db"
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                (self.folder / f"{FILE}{suffix}").rename(self.folder / f"{name}{suffix}")
        self._disconnect()
        log.error("the store is damaged; it is kept as %s, and a new one takes its place", name)
        self.on_replaced()


def damaged_files(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("damaged-*.db"))


def _code_of(error: Exception) -> int:
    """SQLite does not notice damage inside a value. All our text is UTF-8 and all our JSON is well formed."""
    is_bad_text = isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode to UTF-8")
    if is_bad_text or type(error) in (UnicodeDecodeError, DecodeError):
        return sqlite3.SQLITE_CORRUPT
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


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
