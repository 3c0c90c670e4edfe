"""The history of the beds on disk: the movements, and the claims and periods derived from them.

The caller owns the transaction.
"""

from collections.abc import Iterable
from itertools import takewhile
from sqlite3 import Connection
from typing import Any

from msgspec import json
from msgspec.structs import replace

from adapter.core.ids import digest
from adapter.core.times import FOREVER
from adapter.patients.itinerary import claims_of
from adapter.patients.model import ADT, CLOCK_TOLERANCE_MS, Change, Kind, Movement, Span, Stay
from adapter.patients.occupancy import clearing, differences, periods_of
from adapter.patients.timeline import Claim, Period

# `owner` is a patient's id after merges, or '' for nobody.
SCHEMA = """
CREATE TABLE movements (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    recorded_ms INTEGER NOT NULL,
    beds TEXT NOT NULL DEFAULT '[]',
    body BLOB NOT NULL
);
CREATE INDEX movements_by_owner ON movements (owner);
CREATE INDEX movements_by_arrival ON movements (recorded_ms);
CREATE TABLE movements_seen (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE merges (retired TEXT PRIMARY KEY, owner TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX merges_by_owner ON merges (owner);
CREATE TABLE bed_claims (bed TEXT NOT NULL, owner TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX bed_claims_by_bed ON bed_claims (bed);
CREATE INDEX bed_claims_by_owner ON bed_claims (owner);
CREATE TABLE bed_periods (
    bed TEXT NOT NULL,
    until_ms INTEGER NOT NULL,
    cause TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (bed, until_ms)
) WITHOUT ROWID;
CREATE INDEX bed_doubts ON bed_periods (until_ms) WHERE cause != '';
CREATE TABLE beds_purged (bed TEXT PRIMARY KEY, until_ms INTEGER NOT NULL) WITHOUT ROWID;
"""

_MOVEMENT, _CLAIM, _PERIOD = json.Decoder(Movement), json.Decoder(Claim), json.Decoder(Period)
_MOVES_NOBODY = (Kind.UPDATE, Kind.MERGE)


def apply(db: Connection, movement: Movement) -> list[Span]:
    """Record a movement, and give every span in which the occupant or their details now differ."""
    if movement.source == ADT and not _is_new(db, movement):
        return []
    beds: set[str] = set()
    for part in (movement, *movement.along):
        beds |= _record(db, replace(part, along=(), early=_is_early(db, part)))
    return [span for bed in sorted(beds) for span in _settle(db, bed)]


def stay_at(db: Connection, bed: str, time_ms: int) -> Stay | None:
    query = "SELECT body FROM bed_periods WHERE bed = ? AND until_ms > ? ORDER BY until_ms LIMIT 1"
    body = _one(db, query, bed, time_ms)
    stay = _stay(bed, body) if body else None
    return stay if stay and stay.since_ms <= time_ms else None


def stays(db: Connection, bed: str | None = None) -> list[Stay]:
    query = "SELECT bed, body FROM bed_periods"
    rows = db.execute(query) if bed is None else db.execute(f"{query} WHERE bed = ?", (bed,))
    return sorted(filter(None, (_stay(*row) for row in rows)), key=lambda stay: (stay.since_ms, stay.bed))


def periods_between(db: Connection, bed: str, since_ms: int, until_ms: int) -> list[Period]:
    """The stays and the doubts."""
    return [period for period in _periods(db, bed) if period.since_ms < until_ms and since_ms < period.until_ms]


def survivor(db: Connection, patient_id: str) -> str:
    return _one(db, "SELECT owner FROM merges WHERE retired = ?", patient_id) or patient_id


def knows_any(db: Connection, ids: Iterable[str]) -> bool:
    return any(_one(db, "SELECT 1 FROM movements WHERE owner = ?", survivor(db, each)) for each in ids if each)


def conflicts(db: Connection, now_ms: int | None = None) -> dict[str, str]:
    """Why beds are unassigned against the feed's word: at `now_ms`, or else as of the last movement."""
    if now_ms is None:
        now_ms = _one(db, "SELECT recorded_ms FROM movements ORDER BY serial DESC") or 0
    query = "SELECT bed, cause FROM bed_periods WHERE cause != '' AND until_ms > ? ORDER BY until_ms DESC"
    return dict(db.execute(query, (now_ms,)))


def changes(db: Connection, bed: str | None = None) -> list[Change]:
    """The audit trail in order of arrival; for a bed, whatever named it or bore on it."""
    query = (
        "SELECT body FROM movements WHERE :bed IS NULL OR :bed IN (SELECT value FROM json_each(beds)) ORDER BY serial"
    )
    movements = (_MOVEMENT.decode(body) for (body,) in db.execute(query, {"bed": bed}))
    return [
        Change(m.source, m.at_ms, m.recorded_ms, m.user, m.kind, m.bed, m.patient.id if m.patient else "")
        for m in movements
    ]


def purge(db: Connection, before_ms: int) -> None:
    """Forget the stays that ended before a time, and the movements that no remaining stay rests on."""
    ended = "FROM bed_periods WHERE until_ms < ?"
    db.execute(f"REPLACE INTO beds_purged SELECT bed, max(until_ms) {ended} GROUP BY bed", (before_ms,))
    db.execute(f"DELETE {ended}", (before_ms,))
    old = "FROM movements WHERE min(at_ms, recorded_ms) < ?"
    db.execute(f"DELETE {old} AND owner = ''", (before_ms,))
    owners = [owner for (owner,) in db.execute(f"SELECT DISTINCT owner {old}", (before_ms,))]
    for bed in {bed for owner in owners for bed in _forget(db, owner, before_ms)}:
        _thin_out(db, bed, before_ms)
    db.execute("DELETE FROM merges WHERE owner NOT IN (SELECT owner FROM movements)")


def _one(db: Connection, query: str, *parameters: object) -> Any:
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


def _stay(bed: str, body: bytes) -> Stay | None:
    p = _PERIOD.decode(body)
    return Stay(bed, p.patient, p.since_ms, p.until_ms, p.source, p.user, p.recorded_ms) if p.patient else None


def _is_new(db: Connection, movement: Movement) -> bool:
    """Control ids recur, so the content counts too; but not the times that a repeat may be stamped with afresh."""
    parts = [
        replace(part, along=(), recorded_ms=0, issued_ms=None, at_ms=0 if part.kind == Kind.DOUBT else part.at_ms)
        for part in (movement, *movement.along)
    ]
    return db.execute("INSERT OR IGNORE INTO movements_seen VALUES (?)", (digest(json.encode(parts)),)).rowcount > 0


def _is_early(db: Connection, movement: Movement) -> bool:
    """Dated in the future, by a clock that has not plainly fallen behind its own earlier records."""
    soon_ms = movement.recorded_ms + CLOCK_TOLERANCE_MS
    if movement.source != ADT or movement.kind in _MOVES_NOBODY or movement.at_ms <= soon_ms:
        return False
    return not _one(db, "SELECT 1 FROM movements WHERE recorded_ms > ? AND recorded_ms <= ?", soon_ms, movement.at_ms)


def _record(db: Connection, movement: Movement) -> set[str]:
    """Store a movement and renew the claims that follow from it. Gives the beds to settle."""
    if movement.patient and movement.kind == Kind.MERGE:
        _merge(db, movement.retired_id, movement.patient.id)
    owner = survivor(db, movement.patient.id) if movement.patient else ""
    serial: int = _one(
        db,
        "INSERT INTO movements (owner, at_ms, recorded_ms, body) VALUES (?, ?, ?, ?) RETURNING serial",
        *(owner, movement.at_ms, movement.recorded_ms, json.encode(movement)),
    )
    if owner:
        old = _claims_by(db, owner)
        new = claims_of(owner, min((claim.party for claim in old), default=serial), _movements(db, owner))
        db.execute("DELETE FROM bed_claims WHERE owner = ?", (owner,))
    else:
        old, new = [], clearing(replace(movement, serial=serial))
    _add_claims(db, new)
    beds = {claim.bed for claim in set(old) ^ set(new)}
    db.execute("UPDATE movements SET beds = ? WHERE serial = ?", (json.encode([movement.bed, *beds]).decode(), serial))
    return beds


def _merge(db: Connection, retired: str, kept: str) -> None:
    # A merge the other way round reverses an earlier one; otherwise both ids follow the merges so far.
    old = survivor(db, retired)
    new = kept if survivor(db, kept) == retired else survivor(db, kept)
    if old != new:
        db.execute("DELETE FROM merges WHERE retired = ?", (new,))
        db.execute("INSERT INTO merges VALUES (?, ?)", (old, new))
        for table in ("merges", "movements", "bed_claims"):
            db.execute(f"UPDATE {table} SET owner = ? WHERE owner = ?", (new, old))


def _movements(db: Connection, owner: str) -> list[Movement]:
    rows = db.execute("SELECT serial, body FROM movements WHERE owner = ?", (owner,))
    return [replace(_MOVEMENT.decode(body), serial=serial) for serial, body in rows]


def _add_claims(db: Connection, claims: Iterable[Claim]) -> None:
    db.executemany("INSERT INTO bed_claims VALUES (?, ?, ?)", [(c.bed, c.owner, json.encode(c)) for c in claims])


def _claims_by(db: Connection, owner: str) -> list[Claim]:
    rows = db.execute("SELECT body FROM bed_claims WHERE owner = ?", (owner,))
    return [_CLAIM.decode(body) for (body,) in rows]


def _claims_on(db: Connection, bed: str) -> list[Claim]:
    return [_CLAIM.decode(body) for (body,) in db.execute("SELECT body FROM bed_claims WHERE bed = ?", (bed,))]


def _periods(db: Connection, bed: str) -> list[Period]:
    rows = db.execute("SELECT body FROM bed_periods WHERE bed = ? ORDER BY until_ms", (bed,))
    return [_PERIOD.decode(body) for (body,) in rows]


def _derive(db: Connection, bed: str, claims: Iterable[Claim]) -> list[Period]:
    purged_ms = _one(db, "SELECT until_ms FROM beds_purged WHERE bed = ?", bed) or -FOREVER
    return [period for period in periods_of(claims) if period.until_ms > purged_ms]


def _settle(db: Connection, bed: str) -> list[Span]:
    old, new = _periods(db, bed), _derive(db, bed, _claims_on(db, bed))
    gone, come = set(old) - set(new), set(new) - set(old)
    db.executemany("DELETE FROM bed_periods WHERE bed = ? AND until_ms = ?", [(bed, p.until_ms) for p in gone])
    db.executemany(
        "INSERT INTO bed_periods VALUES (?, ?, ?, ?)", [(bed, p.until_ms, p.cause, json.encode(p)) for p in come]
    )
    return differences(bed, old, new)


def _forget(db: Connection, owner: str, before_ms: int) -> set[str]:
    """Delete as many of a patient's first movements as leaves the rest meaning the same. Gives the beds concerned.

    Their claims stay, without the patient, or whoever they displaced would be back.
    """
    movements = sorted(_movements(db, owner), key=lambda movement: movement.issue_order)
    claims = _claims_by(db, owner)
    party = claims[0].party if claims else 0
    needed = {claim.movement.serial for claim in claims if _backs_a_stay(db, claim)}

    def is_spent(movement: Movement) -> bool:
        is_old = movement.kind in _MOVES_NOBODY or min(movement.at_ms, movement.recorded_ms) < before_ms
        return is_old and movement.serial not in needed

    for count in range(len(list(takewhile(is_spent, movements))), 0, -1):
        serials = {movement.serial for movement in movements[:count]}
        kept = [claim for claim in claims if claim.movement.serial not in serials]
        if set(claims_of(owner, party, movements[count:])) == set(kept):
            spent = [claim.anonymous() for claim in claims if claim not in kept]
            db.execute("DELETE FROM bed_claims WHERE owner = ?", (owner,))
            _add_claims(db, kept + spent)
            db.executemany("DELETE FROM movements WHERE serial = ?", [(serial,) for serial in serials])
            return {claim.bed for claim in spent}
    return set()


def _backs_a_stay(db: Connection, claim: Claim) -> bool:
    return any(
        stay.patient.id == claim.owner and stay.since_ms < period.until_ms and period.since_ms < stay.until_ms
        for stay in stays(db, claim.bed)
        for period in claim.periods
    )


def _thin_out(db: Connection, bed: str, before_ms: int) -> None:
    """Drop old claims without a patient if nothing rests on them. The last stays, to end an admission that is late."""
    claims = _claims_on(db, bed)
    old = [claim for claim in claims if not claim.owner and claim.since_ms < before_ms]
    plain = [claim.since_ms for claim in old if not claim.cancelled and claim.patch_until_ms is None]
    last_ms = max(plain, default=-FOREVER)
    kept = [claim for claim in claims if claim.owner or claim.since_ms >= last_ms]
    if _derive(db, bed, kept) == _derive(db, bed, claims):
        db.execute("DELETE FROM bed_claims WHERE bed = ?", (bed,))
        _add_claims(db, kept)
