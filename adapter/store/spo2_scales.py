"""Stores the SpO2 scale that a clinician has chosen for a patient. A patient without a row is on scale 1."""

from sqlite3 import Connection

from adapter.store import history
from adapter.store.checksums import require_intact


def save(db: Connection, patient_key: str, scale: int) -> None:
    db.execute("REPLACE INTO spo2_scales (patient, scale, written_up) VALUES (?, ?, uptime())", (patient_key, scale))


def hand_over(db: Connection, reused_key: str, former_owner: str) -> None:
    """Keep a scale with the patient whom it was chosen for, now that their retired id is someone else's."""
    db.execute("UPDATE OR IGNORE spo2_scales SET patient = ? WHERE patient = ?", (former_owner, reused_key))
    db.execute("DELETE FROM spo2_scales WHERE patient = ?", (reused_key,))


def load(db: Connection) -> dict[str, int]:
    """Load the scales by the key that the patient had then, oldest first: after a merge, the later choice holds."""
    require_intact(db, "spo2_scales")
    return dict(db.execute("SELECT patient, scale FROM spo2_scales ORDER BY written_up, rowid"))


def purge(db: Connection, keep_patients_ms: int) -> None:
    """Forget the scale of a patient whom the history has forgotten, or has not known in all that time."""
    old = db.execute("SELECT patient FROM spo2_scales WHERE written_up < uptime() - ?", (keep_patients_ms,)).fetchall()
    db.executemany("DELETE FROM spo2_scales WHERE patient = ?", [row for row in old if not history.knows(db, row[0])])
