"""Opens the store's file: its settings, its format, and the checks that it must pass first."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import methodcaller
from pathlib import Path

from adapter.core.errors import UsageError
from adapter.store import checksums, integrity
from adapter.store.checksums import StoreDamaged
from adapter.store.damaged_log import has_lost_commits
from adapter.store.schema import MIGRATIONS, has_its_definitions, migrate
from adapter.store.space import CHECKPOINT_BYTES, PAGE_BYTES, checkpoint_if_due

PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "synchronous = FULL",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "cache_size = -600",  # KiB. It holds the pages of a batch, and the kernel caches the rest
)
_LOG_PRAGMAS = "journal_mode = WAL", "wal_autocheckpoint = 0", f"journal_size_limit = {CHECKPOINT_BYTES}"
"""As `checkpoint_if_due` needs them."""
_HIGHEST_FORMAT = 255
"""A higher number in the file's header is damage, and no release's format."""
_HAD_STORE = "had-store"
"""An empty file that is made once the folder has a store. Without it, a lost store would pass for a first start."""
_WRITE_VERSION_AT = 18  # in the header. With more than 2 there, SQLite only says that the file is read-only
_DISK = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_BUSY,
)


def is_damage(error: BaseException) -> bool:
    is_corrupt = error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return is_corrupt or isinstance(error, StoreDamaged) or error.args == (checksums.ROW_NOT_FOUND,)


def is_disk_failure(error: BaseException) -> bool:
    return error_code(error) in _DISK


def error_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    """A bare connection. Text that is not UTF-8 is read with replacement marks, and left to the checksums."""
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None, cached_statements=256
    )
    db.text_factory = methodcaller("decode", "utf-8", "replace")
    return db


def create_private(path: Path) -> None:
    """Create the file, if need be, for its owner only. SQLite gives the files beside it the same mode."""
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))


def open_store(path: Path, on_upgrade: Callable[[], object]) -> sqlite3.Connection:
    """Open a store for writing, creating or migrating it if need be. `on_upgrade` is called before a migration."""
    create_private(path)
    with path.open("rb") as file:
        if file.read(_WRITE_VERSION_AT + 1)[_WRITE_VERSION_AT:] > b"\x02":
            raise StoreDamaged("its header is not as it was written")
    version = _read_format(path)
    had_store = path.with_name(_HAD_STORE)
    if not version and had_store.exists():
        raise StoreDamaged("its file is empty or missing")
    if has_lost_commits(path):
        raise StoreDamaged("its write-ahead log is not as it was written")
    db = connect(path)
    try:
        for pragma in (*PRAGMAS, *_LOG_PRAGMAS):
            db.execute(f"PRAGMA {pragma}")
        if 0 < version < len(MIGRATIONS):
            on_upgrade()
        migrate(db)
        checkpoint_if_due(db, path)
        checksums.keep(db)
        integrity.check_at_start(db)
    except BaseException:
        db.close()
        raise
    with suppress(OSError):  # on a full disk, the next start tries again
        create_private(had_store)
    return db


def inspect_store(path: Path) -> list[int]:
    """Run `integrity.inspect` on a connection of its own, which holds up no write."""
    with _reading_unknown_bytes(), closing(connect(path, "ro")) as db:
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("BEGIN")
        if not has_its_definitions(db, len(MIGRATIONS)):
            raise StoreDamaged("the definitions of its tables are not as they were written")
        checksums.define(db)
        return integrity.inspect(db)


def require_known_format(db: sqlite3.Connection, name: str) -> int:
    """Give the format number in the file's header, or refuse the file if that is a newer release's."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if len(MIGRATIONS) < version <= _HIGHEST_FORMAT:
        raise UsageError(f"{name} has format {version}, from a newer vitalgate; this one reads up to {len(MIGRATIONS)}")
    return version


def _read_format(path: Path) -> int:
    """The store's format, if it is one that we know and the tables are that format's. Nothing is written."""
    has_log = path.with_name(f"{path.name}-wal").exists()  # a connection that may write would fold it into the file
    with _reading_unknown_bytes(), closing(connect(path, "ro" if has_log else "rw")) as db:
        version = require_known_format(db, str(path))
        if not 0 <= version <= len(MIGRATIONS) or not has_its_definitions(db, version):
            raise StoreDamaged("the definitions of its tables are not as they were written")
        return version


@contextmanager
def _reading_unknown_bytes() -> Iterator[None]:
    """Turn the errors of a broken file into StoreDamaged.

    SQLite has further errors for a broken header or definition, and their text may itself be broken.
    """
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if is_disk_failure(error):
            raise
        raise StoreDamaged("SQLite cannot read it") from None
