"""Copies a store into one file, and brings such a file onto a new box."""

import asyncio
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

from adapter.core.errors import Failure, UsageError
from adapter.core.text import counted
from adapter.core.times import MINUTE, to_iso
from adapter.store import recovery
from adapter.store.checksums import StoreDamaged
from adapter.store.connection import (
    connect,
    create_private,
    inspect_store,
    is_damage,
    is_disk_failure,
    open_store,
    require_known_format,
)
from adapter.store.database import FILE, Store
from adapter.store.folder_lock import INSTANCE_FILE, FolderLock
from adapter.store.salvage import damaged_files, is_due, sync_folder
from adapter.store.schema import MIGRATIONS
from adapter.store.summary import summary

_LABEL = "CREATE TABLE backup (time_ms INTEGER NOT NULL, instance TEXT NOT NULL, checksum INTEGER NOT NULL)"
"""The one table that a backup has and a store has not. A mere copy of the store does not say when it was made."""
_CLOCKS_DIFFER_MS = MINUTE


class Restored(NamedTuple):
    backup_ms: int
    waiting: int
    beds_in_doubt: list[str]
    salvage: str
    """The report, if the backup was damaged."""


def write_backup(folder: Path, file: Path, now_ms: int) -> str:
    """Copy the store as it is at one moment, also while the daemon writes. The file appears whole or not at all.

    Gives the damage that the copy has, or "". A damaged copy is kept, since its disk may not last for another.
    """
    if is_due(folder / FILE):
        raise Failure("no backup was made, since the store is being salvaged; see `vitalgate status`")
    partial = file.with_name(f".{file.name}.{secrets.token_hex(4)}")
    try:
        os.close(os.open(partial, os.O_CREAT | os.O_EXCL, 0o600))
        with closing(connect(folder / FILE)) as store, closing(connect(partial)) as copy:
            store.backup(copy)
            if copy.execute("PRAGMA user_version").fetchone()[0] < len(MIGRATIONS):
                raise Failure("no backup was made, since the store has yet to be upgraded; see `vitalgate status`")
            copy.execute("PRAGMA journal_mode = DELETE")  # so that it stays one file
            copy.execute(_LABEL)
            label = now_ms, (folder / INSTANCE_FILE).read_text(errors="ignore").strip()
            copy.execute("INSERT INTO backup VALUES (?, ?, ?)", (*label, _checksum_of(*label)))
        damage = _damage_in(partial)
        partial.replace(file)
        sync_folder(file.absolute().parent)
    except sqlite3.Error as error:
        raise Failure(f"{file}: no backup was made: {error}") from None
    finally:
        partial.unlink(missing_ok=True)
    return damage


def _damage_in(file: Path) -> str:
    try:
        records = inspect_store(file)
    except StoreDamaged as damage:
        return str(damage)
    return f"{counted(len(records), 'record')} cannot be trusted" if records else ""


async def restore(folder: Path, backup: BinaryIO, user: str, now_ms: int) -> Restored:
    """Make a backup the store of a folder that has none worth keeping. It is prepared aside, and moved in last."""
    with closing(FolderLock(folder)) as lock, _staging(folder) as staged:
        _require_unused(folder)
        with (staged / FILE).open("wb") as copy:
            shutil.copyfileobj(backup, copy)
        backup_ms, instance = _take_label(staged / FILE, backup.name)
        if backup_ms > now_ms + _CLOCKS_DIFFER_MS:  # until that time, readings would go to the backup's patients
            raise Failure(f"the backup is of {to_iso(backup_ms)}, later than this box's time; set the clock")
        with closing(Store(staged)) as store:
            await store.call(lambda db: None)  # an inspection needs the newest format
            await store.inspect()
            beds = await store.call(recovery.after_restore, backup_ms, user, now_ms)
            stored = await store.call(summary, now_ms)
        # With the lost box's name, its session at the broker goes on, and brings what was published meanwhile.
        lock.rename(instance)
        await asyncio.to_thread(_move_in, staged, folder)
        waiting = sum(it.get(state, 0) for it in stored.counts.values() for state in ("queued", "held", "parked"))
        return Restored(backup_ms, waiting, beds, stored.last_salvage if damaged_files(staged) else "")


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Give an empty folder on the same disk in which to prepare the store, and remove it afterwards."""
    staged = folder / "restoring"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(0o700)
    create_private(staged / FILE)
    try:
        yield staged
    finally:
        shutil.rmtree(staged)


def _require_unused(folder: Path) -> None:
    """Refuse a folder with data. A daemon that has only been started leaves an empty store, which may be replaced."""
    try:
        with closing(open_store(folder / FILE, lambda: None)) as db:
            is_used = db.execute("SELECT 1 FROM jobs UNION ALL SELECT 1 FROM movements").fetchone()
    except StoreDamaged:
        is_used = True
    if is_used or is_due(folder / FILE):  # a salvage that is due would replace what is restored
        raise Failure(f"{folder} already has messages or patients; to replace them, move the folder away first")


def _checksum_of(time_ms: int, instance: str) -> int:
    return crc32(f"{time_ms} {instance}".encode())


def _take_label(file: Path, name: str) -> tuple[int, str]:
    """Remove the label from the copy of a backup, and give the backup's time and the name of its box."""
    try:
        with closing(connect(file)) as db:
            ((time_ms, instance, checksum),) = db.execute("SELECT time_ms, instance, checksum FROM backup").fetchall()
            if checksum != _checksum_of(time_ms, instance):
                raise UsageError(f"{name} is damaged where it says when it was made; use another backup")
            require_known_format(db, name)
            db.execute("DROP TABLE backup")
            return int(time_ms), str(instance)
    except UsageError:
        raise
    except (sqlite3.Error, ValueError, TypeError) as error:
        if is_disk_failure(error):
            raise Failure(f"{file.parent}: {error}") from None
        doubt = ", or is damaged or incomplete" if is_damage(error) else ""
        raise UsageError(f"{name} is not a file that `vitalgate backup` wrote{doubt}") from None


def _move_in(staged: Path, folder: Path) -> None:
    """Put the prepared store in place of the folder's own."""
    for suffix in ("-wal", "-shm"):
        (folder / f"{FILE}{suffix}").unlink(missing_ok=True)
    (staged / FILE).replace(folder / FILE)
    sync_folder(folder)
