"""What becomes of the patients' history when a store is salvaged."""

from sqlite3 import Connection

_HISTORY = ("movements", "movements_seen", "merges", "bed_claims", "bed_periods", "beds_purged")


def after_salvage(db: Connection, incomplete: set[str]) -> str:
    """Deal with a history of which some tables are incomplete, and give a sentence for the report."""
    if incomplete.isdisjoint(_HISTORY):
        return "the history of patients is whole"
    for table in _HISTORY:
        db.execute(f"DELETE FROM {table}")
    return "the history of patients is lost, and every bed must be assigned again"
