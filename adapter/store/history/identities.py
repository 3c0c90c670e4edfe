"""Which patient an id means, given merges, ids that are used again, and equal numbers of different authorities."""

from sqlite3 import Connection

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.patients.model import ERASED, Kind, Movement
from adapter.store.checksums import select
from adapter.store.history.tables import movements_of, one

_BEGIN_A_VISIT = (Kind.ADMIT, Kind.REGISTER, Kind.OPEN_VISIT)


def survivor(db: Connection, key: str) -> str:
    """The key that a patient has after all merges."""
    rows = select(db, "merges", "owner", "WHERE retired = ?", (key,))
    return str(rows[0][0]) if rows else key


def owner_of(db: Connection, movement: Movement) -> str:
    """The present key of the movement's patient; empty if it names none."""
    return survivor(db, movement.patient.key) if movement.patient else ""


def survivors(db: Connection) -> dict[str, str]:
    return dict(db.execute("SELECT retired, owner FROM merges"))


def retired_keys(db: Connection, key: str) -> list[str]:
    query = "SELECT retired FROM merges WHERE owner = ?1 UNION SELECT key FROM reused_ids WHERE owner = ?1"
    return [retired for (retired,) in db.execute(query, (key,))]


def key_at(db: Connection, key: str, time_ms: int) -> str:
    """The key itself, unless it was someone else's at that time; then that patient's present key."""
    rows = select(db, "reused_ids", "owner", "WHERE key = ? AND until_ms > ? ORDER BY until_ms LIMIT 1", (key, time_ms))
    return str(rows[0][0]) if rows else key


def knows(db: Connection, key: str) -> bool:
    return bool(key and one(db, "SELECT 1 FROM movements WHERE owner = ?", survivor(db, key)))


def identify(db: Connection, patient: Patient) -> Patient:
    """Mark the patient if the history has their number under another authority. No authority matches any."""
    if not patient.authority or patient.shares_id:
        return patient
    namesake = replace(patient, shares_id=True)
    if knows(db, namesake.key):
        return namesake
    for movement in movements_of(db, survivor(db, patient.id)):
        for known in filter(None, (movement.patient, movement.prior)):
            if known.key == patient.id and known.authority:
                return patient if known.authority.casefold() == patient.authority.casefold() else namesake
    return patient


def merge(db: Connection, retired: str, kept: str) -> None:
    """Give all that is stored under one key to another."""
    # A merge the other way round reverses an earlier one; otherwise both ids follow the merges so far.
    old = survivor(db, retired)
    new = kept if survivor(db, kept) == retired else survivor(db, kept)
    if old != new:
        db.execute("DELETE FROM merges WHERE retired = ?", (new,))
        db.execute("INSERT INTO merges (retired, owner) VALUES (?, ?)", (old, new))
        for table in ("merges", "reused_ids", "movements", "bed_claims"):
            db.execute(f"UPDATE {table} SET owner = ? WHERE owner = ?", (new, old))


def free_if_reused(db: Connection, movement: Movement) -> str | None:
    """If a new visit begins under a retired id, let the id mean a patient of its own from then on.

    Temporary numbers are issued again, and a mistyped id has a true owner. Gives the patient whom it meant until now.
    """
    patient, since_ms = movement.patient, min(movement.at_ms, movement.issue_order[0])
    if not patient or movement.kind not in _BEGIN_A_VISIT or (owner := survivor(db, patient.key)) == patient.key:
        return None
    known = movements_of(db, owner)
    known_numbers = {number for it in known for each in (it.patient, it.prior) if each for number in _numbers(each)}
    is_new_visit = _numbers(patient) and not _numbers(patient) & known_numbers
    if not is_new_visit or any(it.retired_id == patient.key and it.issue_order[0] >= since_ms for it in known):
        return None
    db.execute("DELETE FROM merges WHERE retired = ?", (patient.key,))
    db.execute("REPLACE INTO reused_ids (key, until_ms, owner) VALUES (?, ?, ?)", (patient.key, since_ms, owner))
    return owner


def _numbers(patient: Patient) -> set[str]:
    return {patient.visit, patient.account} - {"", ERASED}
