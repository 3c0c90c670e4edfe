"""How much of the disk the store may take.

SQLite can shrink nothing without writing. A database that has outgrown the disk in its write-ahead log can neither
empty that log nor add to it, and so could never drain. It is therefore told to stop while the log still has room.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from sqlite3 import Error as SqliteError

from adapter.store import upkeep

PAGE_BYTES = 512
"""For a new store. Small, since each commit writes every page that it touches to flash."""
CHECKPOINT_BYTES = 2_000_000
"""So much is written to the log before it is copied into the database, and begins again."""
_CHECKPOINT_BYTES_IF_BUSY = CHECKPOINT_BYTES + 200_000
"""Operations that are waiting go first, up to here."""
LOG_BYTES = _CHECKPOINT_BYTES_IF_BUSY + 500_000
"""With room for one large commit."""
RESERVE_BYTES = 4 * 2**20
"""Kept in a file that is deleted when another program fills the disk."""
HEADROOM_BYTES = 2**20
"""New readings leave this much. Sending takes room too, so a backlog that took it all would stay."""
_SPARE_BYTES = 3 * HEADROOM_BYTES
_FREED_AT_ONCE = 2  # chunks; more would overrun the log


def budget_bytes(database: Path, max_size: int) -> int:
    """How large the store may grow: `max_size`, or the room that its disk really has, if that is less.

    Where hardly any room is left, giving up the backlog would not help. That is a full disk, and `max_size` stands.
    """
    room = room_bytes(database)
    return min(max_size, room) if room >= HEADROOM_BYTES else max_size


def room_bytes(database: Path) -> int:
    """The size that the store can reach on its disk and still take new readings, with room to spare."""
    own = sum(map(_size, (database, _log_of(database), _reserve_of(database))))
    log = max(LOG_BYTES, _size(_log_of(database)))
    return max(0, _free_bytes(database) + own - log - _SPARE_BYTES)


def checkpoint_if_due(db: Connection, database: Path, is_busy: bool = False) -> None:
    """Copy a long log into the database. SQLite would do so within a commit, and keep that commit's events waiting.

    The log's file is cut back to `CHECKPOINT_BYTES` when the log begins again, so a longer file means a longer log.
    """
    if _size(_log_of(database)) > (_CHECKPOINT_BYTES_IF_BUSY if is_busy else CHECKPOINT_BYTES):
        with suppress(SqliteError):  # the log still has everything, and this is tried again after the next commit
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def page_bytes(db: Connection) -> int:
    """A store keeps the page size that it was made with."""
    return int(db.execute("PRAGMA page_size").fetchone()[0])


class Space:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._log, self._reserve = _log_of(database), _reserve_of(database)
        self._limit_bytes = 0

    def limit_growth(self, db: Connection) -> None:
        """Before each transaction: let the database grow only as far as the disk now allows."""
        log_growth = max(0, LOG_BYTES - _size(self._log))
        self._limit_bytes = _free_bytes(self._database) + _size(self._database) - log_growth
        db.execute(f"PRAGMA max_page_count = {min(max(1, self._limit_bytes // page_bytes(db)), 2**30)}")

    def keep_to_budget(self, db: Connection, max_size: int) -> bool:
        """Give something up if the store is over its budget. True if it did."""
        return upkeep.enforce_budget(db, budget_bytes(self._database, max_size))

    def free_room_if_short(self, db: Connection) -> None:
        """Delete the oldest settled jobs if the disk has little room left for waiting ones."""
        for _ in range(_FREED_AT_ONCE):
            if self._room(db) >= 2 * HEADROOM_BYTES or not upkeep.delete_oldest_settled(db):
                return

    def has_room_for_readings(self, db: Connection) -> bool:
        return self._room(db) >= HEADROOM_BYTES

    def has_recovered(self, db: Connection) -> bool:
        """Whether a full disk has room again. It asks for more than is freed at once, or the answer would flap."""
        return self._room(db) >= _SPARE_BYTES

    def create_reserve(self) -> None:
        """Create the reserve file, if it is missing and the disk has plenty of room."""
        with suppress(OSError):
            if not self._reserve.exists() and _free_bytes(self._database) > 4 * RESERVE_BYTES:
                self._reserve.touch(0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    def delete_reserve(self) -> bool:
        """Delete the reserve file to make room. True if there was one."""
        try:
            self._reserve.unlink()
        except OSError:
            return False
        return True

    def _room(self, db: Connection) -> int:
        return self._limit_bytes - upkeep.used_bytes(db)


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def _reserve_of(database: Path) -> Path:
    return database.with_name("reserve")


def _free_bytes(database: Path) -> int:
    """The free space of the disk that the store is on or, before the first start, will be on."""
    for folder in database.absolute().parents:
        with suppress(OSError):
            return shutil.disk_usage(folder).free
    return 0


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0
