"""What a store can no longer vouch for after a salvage or a restore, and what follows from that."""

import secrets
from sqlite3 import Connection

from adapter.core.text import counted
from adapter.core.times import DAY, FOREVER, to_iso
from adapter.patients.model import Kind, Movement
from adapter.store import audit, history
from adapter.store.checksums import intact
from adapter.store.history import changes, periods, tables
from adapter.store.history.tables import one

RESTORED = "the store was restored from a backup, and who has been here since is not known"
DAMAGED = "a part of its history was lost to damage on the disk"
_SOURCES = {"movements", "merges", "reused_ids", "bed_claims", "bed_periods"}


def after_salvage(db: Connection, incomplete: set[str], now_ms: int) -> str:
    """Put in doubt each bed whose history is not whole, and give a sentence for the report.

    `incomplete` names the tables that may have lost rows.
    """
    if "rebinds" in incomplete:
        query = "INSERT INTO rebinds (selector, key, since_ms, until_ms) SELECT DISTINCT 'bed', bed, ?, ? FROM records"
        db.execute(query, (-FOREVER, FOREVER))
    lost = incomplete & _SOURCES
    is_empty = not _beds_with_history(db)
    beds = _all_beds(db) if len(lost) > 1 or lost & {"merges", "reused_ids"} else _repair(db, *lost) if lost else set()
    for bed in sorted(beds):
        _begin_anew(db, bed, now_ms)
    if len(lost) > 1 and is_empty:
        return "the history of patients is lost, and every bed must be assigned again"
    in_doubt = f"{counted(len(beds), 'bed is', 'beds are')} in doubt"
    if len(lost) > 1:  # a bed may have gone from every table, and then cannot be named
        return f"{in_doubt}, and any other bed may have lost its patient"
    return in_doubt if beds else "the history of patients is whole"


def after_restore(db: Connection, backup_ms: int, user: str, now_ms: int) -> list[str]:
    """Allow for what the lost box heard and sent after the backup. Gives the beds that are now in doubt."""
    avoid_used_ids(db, max(now_ms, backup_ms))
    beds = sorted(_all_beds(db))
    for bed in beds:
        _doubt(db, bed, backup_ms, max(now_ms, backup_ms), RESTORED)
    audit.record(db, user, "restore", f"the backup of {to_iso(backup_ms)}")
    return beds


def avoid_used_ids(db: Connection, until_ms: int) -> None:
    """Keep new messages from the ids of messages that may have left up to that time, and of which no record remains.

    A message's id follows from its revision, so revisions go on from a random number far ahead. That holds for readings
    up to a day later, to allow for clocks that differ.
    """
    first = one(db, "SELECT value FROM meta WHERE key = 'first_revision'") or 0
    db.execute(
        "REPLACE INTO meta (key, value) VALUES ('first_revision', ?), ('first_revision_until', ?)",
        (first + 2**20 + secrets.randbelow(2**44), until_ms + DAY),
    )


def _repair(db: Connection, table: str) -> set[str]:
    """Make good the loss of rows from one table, and give the beds for which that is not possible.

    Claims follow from movements, and periods from claims, so the table beside the damaged one shows what is missing.
    """
    if table == "bed_periods":
        for bed in _beds_with_history(db):
            changes.renew_periods(db, bed, changes.Changes())
        return set()
    owners = db.execute("SELECT owner FROM movements UNION SELECT owner FROM bed_claims").fetchall()
    renewed = {claim.bed for (owner,) in owners if owner for claim in changes.renew_claims(db, owner)}
    if table == "movements":
        return renewed
    return {
        bed
        for bed in _beds_with_history(db)
        if periods.derive(db, bed, tables.claims_on(db, bed)) != history.periods_between(db, bed)
    }


def _begin_anew(db: Connection, bed: str, now_ms: int) -> None:
    """Put the bed in doubt from the last that is known of it, and treat its earlier history as purged.

    Its stored readings were given their patients while the history was whole, and so keep them.
    """
    known = [one(db, "SELECT max(patient_time_ms) FROM records WHERE bed = ?", bed)]
    known += [claim.since_ms for claim in tables.claims_on(db, bed)]
    since_ms = min(now_ms, max(filter(None, known), default=now_ms) + 1)
    db.execute("REPLACE INTO beds_purged (bed, until_ms) VALUES (?, ?)", (bed, since_ms))
    _doubt(db, bed, since_ms, now_ms, DAMAGED)


def _doubt(db: Connection, bed: str, since_ms: int, now_ms: int, cause: str) -> None:
    once = secrets.token_hex(8)  # or a second salvage or restore would be taken for a repeat of the first
    history.apply(db, Movement(Kind.DOUBT, bed, None, since_ms, now_ms, control_id=once, cause=cause))


def _beds_with_history(db: Connection) -> set[str]:
    return {bed for (bed,) in db.execute("SELECT bed FROM bed_claims UNION SELECT bed FROM bed_periods")} - {""}


def _all_beds(db: Connection) -> set[str]:
    """Every bed and attached device that the store knows of; none at a site that does not use patients."""
    beds = _beds_with_history(db)
    if not (beds or one(db, "SELECT 1 FROM movements UNION ALL SELECT 1 FROM records WHERE patient_id IS NOT NULL")):
        return set()
    others = f"SELECT bed FROM devices UNION SELECT bed FROM records WHERE {intact('records')}"
    return beds | {bed for (bed,) in db.execute(others) if bed}
