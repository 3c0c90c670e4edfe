"""The history's tables, and the reading and writing of their rows."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from msgspec import json
from msgspec.structs import replace

from adapter.patients.model import Movement
from adapter.patients.timeline import Claim, Period
from adapter.store.checksums import select

# `owner` is a patient's key after merges, or '' for nobody.
VERSION_1 = """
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

VERSION_2 = """
ALTER TABLE movements ADD COLUMN association TEXT NOT NULL DEFAULT '';
CREATE INDEX movements_by_association ON movements (association) WHERE association != '';

-- An id that was merged away and later given to someone else meant `owner` until then.
CREATE TABLE reused_ids (
    key TEXT NOT NULL, until_ms INTEGER NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (key, until_ms)
) WITHOUT ROWID;

ALTER TABLE bed_claims ADD COLUMN since_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bed_claims ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bed_claims ADD COLUMN facility TEXT NOT NULL DEFAULT '';
UPDATE bed_claims SET since_ms = coalesce(json_extract(CAST(body AS TEXT), '$.since_ms'), 0),
    serial = coalesce(json_extract(CAST(body AS TEXT), '$.movement.serial'), 0) WHERE json_valid(CAST(body AS TEXT));
DROP INDEX bed_claims_by_bed;
CREATE INDEX bed_claims_by_time ON bed_claims (bed, since_ms);
CREATE INDEX bed_claims_by_arrival ON bed_claims (bed, serial);
CREATE INDEX bed_claims_by_facility ON bed_claims (bed, facility) WHERE facility != '';
"""

decode_movement = json.Decoder(Movement).decode
decode_claim = json.Decoder(Claim).decode
decode_period = json.Decoder(Period).decode


def one(db: Connection, query: str, *parameters: object) -> Any:
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


def movements_where(db: Connection, where: str, *parameters: object) -> list[Movement]:
    rows = select(db, "movements", "serial, body", f"WHERE {where}", parameters)
    return [replace(decode_movement(body), serial=serial) for serial, body in rows]


def movements_of(db: Connection, owner: str) -> list[Movement]:
    return movements_where(db, "owner = ?", owner)


def rewrite(db: Connection, movement: Movement, owner: str) -> None:
    body = json.encode(replace(movement, serial=0))
    db.execute("UPDATE movements SET owner = ?, body = ? WHERE serial = ?", (owner, body, movement.serial))


def add_claims(db: Connection, claims: Iterable[Claim]) -> None:
    db.executemany(
        "INSERT INTO bed_claims (bed, owner, since_ms, serial, facility, body) VALUES (?, ?, ?, ?, ?, ?)",
        [(it.bed, it.owner, it.since_ms, it.movement.serial, it.movement.facility, json.encode(it)) for it in claims],
    )


def claims_where(db: Connection, where: str, *parameters: object) -> list[Claim]:
    """Load claims in the order in which they were stored, which decides between two claims of one movement."""
    rows = select(db, "bed_claims", "rowid, body", f"WHERE {where}", parameters)
    return [decode_claim(body) for _, body in sorted(rows)]


def claims_by(db: Connection, owner: str) -> list[Claim]:
    return claims_where(db, "owner = ?", owner)


def claims_on(db: Connection, bed: str) -> list[Claim]:
    return claims_where(db, "bed = ?", bed)


def purged_until(db: Connection, bed: str) -> int | None:
    """The time up to which the bed's history has been deleted."""
    until_ms: int | None = one(db, "SELECT until_ms FROM beds_purged WHERE bed = ?", bed)
    return until_ms
