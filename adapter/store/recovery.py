"""What a store can no longer vouch for after a salvage or a restore, and what follows from that."""

import secrets
from sqlite3 import Connection

from adapter.core.times import DAY, to_iso
from adapter.patients.model import Kind, Movement
from adapter.store import audit, history

RESTORED = "the store was restored from a backup, and who has been here since is not known"
_HISTORY = ("movements", "movements_seen", "merges", "bed_claims", "bed_periods", "beds_purged")


def after_salvage(db: Connection, incomplete: set[str]) -> str:
    """Deal with a history of which some tables are incomplete, and give a sentence for the report."""
    if incomplete.isdisjoint(_HISTORY):
        return "the history of patients is whole"
    for table in _HISTORY:
        db.execute(f"DELETE FROM {table}")
    return "the history of patients is lost, and every bed must be assigned again"


def after_restore(db: Connection, backup_ms: int, user: str, now_ms: int) -> list[str]:
    """Allow for what the lost box heard and sent after the backup. Gives the beds that are now in doubt."""
    # A message's id follows from its revision. A leap to a random one leaves behind all that the lost box can have
    # used, for every reading that it can have had; a day allows for clocks that differ.
    (first,) = db.execute("SELECT coalesce(max(value), 0) FROM meta WHERE key = 'first_revision'").fetchone()
    db.execute(
        "REPLACE INTO meta (key, value) VALUES ('first_revision', ?), ('first_revision_until', ?)",
        (first + 2**20 + secrets.randbelow(2**44), max(now_ms, backup_ms) + DAY),
    )
    beds = _known_beds(db)
    for bed in beds:
        history.apply(db, Movement(Kind.DOUBT, bed, None, backup_ms, max(now_ms, backup_ms), cause=RESTORED))
    audit.record(db, user, "restore", f"the backup of {to_iso(backup_ms)}")
    return beds


def _known_beds(db: Connection) -> list[str]:
    """Every bed that has a history or a device; none at a site that does not use patients."""
    if not db.execute("SELECT 1 FROM bed_claims UNION ALL SELECT 1 FROM movements").fetchone():
        return []
    return [bed for (bed,) in db.execute("SELECT bed FROM bed_claims UNION SELECT bed FROM devices") if bed]
