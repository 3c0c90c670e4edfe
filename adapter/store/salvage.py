"""Replaces a damaged store with a new one that has all that can still be read, and keeps the damaged file.

A marker file stands for a salvage that is due. It is removed last, so after a crash the salvage simply starts again.
"""

import logging
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from adapter.core.clock import wall_ms
from adapter.core.text import counted
from adapter.store import audit, checksums, integrity, recovery
from adapter.store.checksums import intact
from adapter.store.connection import PRAGMAS, connect, create_private
from adapter.store.damaged_file import DamagedFile, Row
from adapter.store.damaged_log import has_lost_commits
from adapter.store.schema import MIGRATIONS, definitions, migrate
from adapter.store.space import LOG_BYTES, RESERVE_BYTES
from adapter.store.states import WAITING, WAITING_STATES

log = logging.getLogger(__name__)

_MARKER = ".salvage"
_LOST_COMMITS_MARKER = ".lost-commits"
_QUEUE = ("jobs", "records", "messages")


def damaged_files(folder: Path) -> list[str]:
    """The names of the damaged stores that salvages have left in the folder."""
    return sorted(path.name for path in folder.glob("damaged-*.db"))


def mark_due(database: Path) -> None:
    """Leave a marker file, so that the store is salvaged before it is next opened."""
    if not is_due(database):
        name = f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}{_MARKER}"
        create_private(database.with_name(name))
        sync_folder(database.parent)


def is_due(database: Path) -> bool:
    """Whether a salvage has been called for and is not yet complete."""
    return any(database.parent.glob(f"damaged-*{_MARKER}"))


def salvage(database: Path) -> None:
    """Carry out the salvage that is due. No connection to the store may be open."""
    marker = next(database.parent.glob(f"damaged-*{_MARKER}"))
    kept = marker.with_suffix(".db")
    if not kept.exists():
        create_private(database)
        for suffix in ("-wal", ""):  # the file itself last, since it shows that the move is complete
            with suppress(FileNotFoundError):
                Path(f"{database}{suffix}").rename(f"{kept}{suffix}")
        sync_folder(database.parent)
    for suffix in ("", "-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    lost_commits = kept.with_suffix(_LOST_COMMITS_MARKER)
    if has_lost_commits(kept):  # noted for a further attempt, since reading the damaged file removes its log
        create_private(lost_commits)
        sync_folder(database.parent)
    has_room = shutil.disk_usage(database.parent).free > kept.stat().st_size + LOG_BYTES + RESERVE_BYTES
    create_private(database)
    try:
        with closing(DamagedFile(kept)) as source, closing(connect(database)) as db:
            report = _rebuild(source, db, with_settled=has_room, lost_commits=lost_commits.exists())
    except BaseException:
        database.unlink()  # half a copy only takes room
        raise
    marker.unlink()
    lost_commits.unlink(missing_ok=True)
    sync_folder(database.parent)
    log.error("the store was damaged, and is kept as %s: %s", kept.name, report)


def sync_folder(folder: Path) -> None:
    """Make the creation, renaming and removal of its files survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _rebuild(source: DamagedFile, db: sqlite3.Connection, with_settled: bool, lost_commits: bool) -> str:
    """Fill a new store, and give the report on what was saved. With `lost_commits`, any table may lack rows."""
    for pragma in (*PRAGMAS, "journal_mode = MEMORY"):
        db.execute(f"PRAGMA {pragma}")
    migrate(db, MIGRATIONS[: source.format])
    db.execute("BEGIN")
    incomplete = _copy_tables(source, db, lost_commits)
    _copy_queue(source, db, with_settled)
    db.execute("COMMIT")
    migrate(db)

    checksums.keep(db)
    db.execute("BEGIN")
    incomplete |= _delete_damaged_rows(db)
    _restore_counters(source, db)
    integrity.erase_records(db, integrity.damaged_records(db))
    if lost_commits:
        recovery.avoid_used_ids(db, wall_ms())
    sentences = ["its latest changes are lost"] * lost_commits
    sentences += [_queue_report(source, db, with_settled), recovery.after_salvage(db, incomplete, wall_ms())]
    sentences += ["patients' SpO2 scales may be lost, and must be checked"] * ("spo2_scales" in incomplete)
    report = "; ".join([*sentences, *["part of the audit log may be lost"] * ("audit" in incomplete)])
    audit.record(db, audit.DAEMON, audit.SALVAGE, report)
    db.execute("COMMIT")
    return report


def _copy_tables(source: DamagedFile, db: sqlite3.Connection, lost_commits: bool) -> set[str]:
    """Copy every table but the queue's, and give the names of those that may have lost rows."""
    tables = [it.name for it in definitions(source.format) if it.type == "table"]
    refused = {
        name: _copy(source, db, name) for name in tables if name not in (*_QUEUE, "job_counts", "sqlite_sequence")
    }
    if lost_commits:
        source.incomplete.update(tables)
    return {name for name in refused if refused[name] or not source.has_sound_pages(name)}


def _delete_damaged_rows(db: sqlite3.Connection) -> set[str]:
    """Delete the copied rows that do not match their checksums. Give the tables outside the queue that had any."""
    has_record = "EXISTS (SELECT 1 FROM records WHERE records.id = record)"
    db.execute(f"DELETE FROM jobs WHERE NOT ({integrity.is_sound_job()} AND {has_record})")
    db.execute("DELETE FROM job_counts WHERE n = 0")
    others = checksums.TABLES.keys() - set(_QUEUE)
    return {table for table in others if db.execute(f"DELETE FROM {table} WHERE NOT {intact(table)}").rowcount}


def _copy_queue(source: DamagedFile, db: sqlite3.Connection, with_settled: bool) -> None:
    """Copy the jobs, and the records and messages that belong to them."""

    def has_row(table: str, column: str, value: object) -> bool:
        return bool(db.execute(f"SELECT 1 FROM {table} WHERE {column} = ?", (value,)).fetchone())

    _copy(source, db, "jobs", "settled_up", lambda settled_up: with_settled or settled_up is None)
    _copy(source, db, "records", "id", lambda record: has_row("jobs", "record", record))
    _copy(source, db, "messages", "job", lambda job: has_row("jobs", "id", job))


def _copy(
    source: DamagedFile, db: sqlite3.Connection, table: str, column: str = "", wanted: Callable[[object], bool] = bool
) -> int:
    """Copy a table's readable rows, or those whose `column` is `wanted`. Give the number that the new table refused."""
    described: list[Row] = db.execute("SELECT name, pk FROM pragma_table_info(?)", (table,)).fetchall()
    columns = [name for name, _ in described]
    (definition,) = (it.sql for it in definitions(source.format) if it.name == table)
    key = [name for name, place in sorted(described, key=lambda it: it[1]) if place and "WITHOUT ROWID" in definition]
    insert, refused = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", 0
    for row in source.rows(table, columns, key):
        if not column or wanted(row[columns.index(column)]):
            try:
                db.execute(insert, row)
            except sqlite3.IntegrityError:
                refused += 1
    return refused


def _restore_counters(source: DamagedFile, db: sqlite3.Connection) -> None:
    """Let the uptime go on from where it was, and keep the ids of lost jobs from being used again."""
    (uptime_ms,) = db.execute(
        """SELECT coalesce((SELECT value FROM meta WHERE key = 'uptime'), (SELECT max(queued_up) FROM jobs), 0)"""
    ).fetchone()
    db.execute("REPLACE INTO meta (key, value) VALUES ('uptime', ?)", (uptime_ms,))
    db.create_function("uptime", 0, lambda: uptime_ms)
    # The answer to a lost job may still be on its way, and must not settle a new job.
    found = source.query("SELECT seq FROM sqlite_sequence WHERE name = 'jobs' AND seq BETWEEN 1 AND 1e15")
    last_job = found[0][0] if found else time.time_ns() // 1_000_000
    db.execute("DELETE FROM sqlite_sequence WHERE name = 'jobs'")
    db.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", (last_job,))


def _queue_report(source: DamagedFile, db: sqlite3.Connection, with_settled: bool) -> str:
    """Say how many jobs were saved, and how many were lost by the damaged store's own count."""
    (saved,) = db.execute(f"SELECT count(*) FROM jobs WHERE {WAITING}").fetchone()
    (settled,) = db.execute(f"SELECT count(*) FROM jobs WHERE NOT {WAITING}").fetchone()
    counts = source.query("SELECT state, n FROM job_counts WHERE typeof(n) = 'integer'")
    had = sum(n for state, n in counts if state in WAITING_STATES)
    had_settled = sum(n for _, n in counts) - had
    is_known = had >= saved and had_settled >= settled and source.has_sound_pages("job_counts")
    lost = f"{had - saved} lost" if is_known else "an unknown number lost"
    lost_settled = (
        f"{had_settled - settled if is_known else 'some'} delivered or discarded ones are no longer on record"
    )
    why = "" if with_settled else ", for want of room"
    report = f"{counted(saved, 'waiting message')} saved and {lost}"
    return report if is_known and had_settled == settled else f"{report}; {lost_settled}{why}"
