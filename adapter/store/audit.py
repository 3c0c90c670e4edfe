"""The audit log: who did what to the patients, the queue or the store, and when."""

from sqlite3 import Connection
from typing import Any

from adapter.core.clock import wall_ms
from adapter.core.times import DAY
from adapter.store.rows import dicts

KEPT_MS = 365 * DAY
SIGNAL = "(signal)"
"""Stands for the user of a reload, which systemd asks for with a signal."""
DAEMON = "(daemon)"
SALVAGE = "salvage"


def record(db: Connection, user: str, action: str, detail: str = "", *, bed: str = "", patient_id: str = "") -> None:
    """Add an entry, in the transaction of the operation that it describes: both are stored, or neither.

    `action` is the command's word, such as `assign`. `detail` must not name a patient, since it outlives `patient_id`.
    """
    db.execute(
        "INSERT INTO audit (time_ms, user, action, bed, patient_id, detail, written_up) VALUES (?,?,?,?,?,?, uptime())",
        (wall_ms(), user, action, bed, patient_id, detail),
    )


def entries(db: Connection, bed: str | None, since_ms: int, until_ms: int, limit: int) -> list[dict[str, Any]]:
    """The latest entries of a period, oldest first. Those that name no bed are given for every bed."""
    query = """SELECT time_ms, user, action, bed, patient_id, detail FROM audit
               WHERE bed IN ('', coalesce(?, bed)) AND time_ms >= ? AND time_ms < ? ORDER BY id DESC LIMIT ?"""
    return dicts(db, query, bed, since_ms, until_ms, limit)[::-1]


def last_salvage(db: Connection) -> str:
    """The report of the latest salvage; empty if there was none."""
    row = db.execute(f"SELECT detail FROM audit WHERE action = '{SALVAGE}' ORDER BY id DESC LIMIT 1").fetchone()
    return str(row[0]) if row else ""


def purge(db: Connection, keep_patients_ms: int) -> None:
    """Erase patients' ids when other patient data goes, and whole entries after at least a year."""
    older = "written_up < (SELECT uptime() - ?)"
    db.execute(f"UPDATE audit SET patient_id = '' WHERE patient_id != '' AND {older}", (keep_patients_ms,))
    db.execute(f"DELETE FROM audit WHERE {older}", (max(KEPT_MS, keep_patients_ms),))
