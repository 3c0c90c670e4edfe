"""The tables, and the migrations that lead to them.

A *record* is a published thing. It has a *job* for each destination, and a job has a *message* for each content that
may have left the box. Columns named `*_up` hold the store's uptime, which no step of the wall clock can move.
The tables that `checksums.TABLES` lists have a further column, `checksum`, so an INSERT must name its columns.
"""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from enum import IntEnum, StrEnum
from functools import cache
from typing import NamedTuple

from adapter.store import checksums
from adapter.store.history import tables as history_tables


class Receipt(StrEnum):
    """What the receiver has of a message."""

    UNKNOWN = "possibly sent"
    ACCEPTED = "acknowledged"
    REFUSED = "refused"


class Precedence(IntEnum):
    """The lower goes first."""

    EVENTS = 0
    VITALS = 1


class Misplaced(IntEnum):
    """Whether a message names a patient whom the history no longer places in that bed."""

    NO = 0
    LISTED = 1
    RETRACTED = 2
    DISMISSED = 3


_VERSION_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    external_id TEXT NOT NULL UNIQUE,
    message_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    device TEXT NOT NULL,
    bed TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    bound_ms INTEGER NOT NULL,       -- the time that decides the patient
    by_gateway INTEGER NOT NULL,
    patient_id TEXT,
    patient BLOB,
    body BLOB NOT NULL
);
CREATE INDEX records_by_bed ON records (bed, bound_ms);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    record INTEGER NOT NULL,
    destination TEXT NOT NULL,
    lane INTEGER NOT NULL,
    line TEXT NOT NULL,              -- order is kept within a lane and line: a device's vitals, a bed's events
    state TEXT NOT NULL,
    ticket INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    afresh INTEGER NOT NULL DEFAULT 0,   -- its last message is out of date
    series INTEGER NOT NULL DEFAULT 0,   -- how often it was retracted
    withdraws INTEGER,                   -- the message that this job retracts
    reason TEXT NOT NULL DEFAULT '',
    queued_up INTEGER NOT NULL,
    settled_up INTEGER
);
CREATE INDEX jobs_by_record ON jobs (record);
CREATE INDEX jobs_waiting ON jobs (destination, state, lane, id) WHERE settled_up IS NULL;
CREATE INDEX jobs_settled ON jobs (settled_up) WHERE settled_up IS NOT NULL;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    built_ms INTEGER NOT NULL,
    patient_id TEXT,
    fate TEXT NOT NULL,
    misplaced INTEGER NOT NULL DEFAULT 0,
    answered_ms INTEGER,
    answer TEXT NOT NULL DEFAULT '',
    payload BLOB NOT NULL,           -- see payloads.py
    UNIQUE (job, revision)
);
CREATE INDEX messages_misplaced ON messages (id) WHERE misplaced = 1;

-- Kept by triggers, so that `status` need not count a backlog.
CREATE TABLE job_counts (
    destination TEXT, state TEXT, n INTEGER NOT NULL, PRIMARY KEY (destination, state)
) WITHOUT ROWID;
CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
    INSERT INTO job_counts VALUES (new.destination, new.state, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER job_moved AFTER UPDATE OF state ON jobs BEGIN
    UPDATE job_counts SET n = n - 1 WHERE destination = old.destination AND state = old.state;
    INSERT INTO job_counts VALUES (new.destination, new.state, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN
    UPDATE job_counts SET n = n - 1 WHERE destination = old.destination AND state = old.state;
    DELETE FROM messages WHERE job = old.id;
    DELETE FROM records WHERE id = old.record AND NOT EXISTS (SELECT 1 FROM jobs WHERE record = old.record);
END;

CREATE TABLE discards (
    destination TEXT, cause TEXT, day_up INTEGER,
    n INTEGER NOT NULL, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, last_up INTEGER NOT NULL,
    PRIMARY KEY (destination, cause, day_up)
) WITHOUT ROWID;

CREATE TABLE devices (
    name TEXT PRIMARY KEY, entry TEXT NOT NULL, bed TEXT NOT NULL, memory BLOB NOT NULL
) WITHOUT ROWID;
CREATE TABLE episodes (
    bed TEXT, rule TEXT, event BLOB NOT NULL, ended_up INTEGER, PRIMARY KEY (bed, rule)
) WITHOUT ROWID;

CREATE TABLE trail (
    bed TEXT, since_ms INTEGER, device TEXT, channel TEXT,
    until_ms INTEGER NOT NULL, state TEXT NOT NULL, written_up INTEGER NOT NULL,
    PRIMARY KEY (bed, device, channel, since_ms)
) WITHOUT ROWID;
CREATE INDEX trail_by_age ON trail (written_up);
"""

_VERSION_2 = """
ALTER TABLE records RENAME COLUMN bound_ms TO patient_time_ms;
ALTER TABLE jobs RENAME COLUMN lane TO precedence;
ALTER TABLE jobs RENAME COLUMN line TO order_key;
ALTER TABLE jobs RENAME COLUMN ticket TO sequence;
ALTER TABLE jobs RENAME COLUMN afresh TO outdated;
ALTER TABLE messages RENAME COLUMN fate TO receipt;
ALTER TABLE trail RENAME TO signal_spans;

-- With records_by_bed, this finds every record by its time of measurement. Few records are in it.
CREATE INDEX records_by_own_time ON records (bed, time_ms) WHERE time_ms != patient_time_ms;

-- What the box's clock showed, now and then, by the store's uptime.
CREATE TABLE clock_marks (marked_up INTEGER PRIMARY KEY, wall_ms INTEGER NOT NULL);

ALTER TABLE records ADD COLUMN hold TEXT NOT NULL DEFAULT '';       -- why it must wait, though a patient was named
ALTER TABLE records ADD COLUMN named_id TEXT;                       -- the id that its device gave
ALTER TABLE records ADD COLUMN follows_patient INTEGER NOT NULL DEFAULT 0;
CREATE INDEX records_held ON records (bed, patient_time_ms) WHERE hold != '';
CREATE INDEX records_by_named_id ON records (named_id, patient_time_ms) WHERE named_id IS NOT NULL;
CREATE INDEX records_by_device ON records (device, patient_time_ms) WHERE follows_patient;
CREATE INDEX records_by_patient ON records (patient_id, patient_time_ms) WHERE follows_patient;
ALTER TABLE devices ADD COLUMN clock BLOB NOT NULL DEFAULT x'7b7d';  -- {}

-- The records that a change of the history has yet to reach. `since_ms` and `after` say how far it has come.
CREATE TABLE rebinds (
    id INTEGER PRIMARY KEY, selector TEXT NOT NULL, key TEXT NOT NULL,
    since_ms INTEGER NOT NULL, until_ms INTEGER NOT NULL, after INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE rule_progress (subject TEXT PRIMARY KEY, progress BLOB NOT NULL, written_up INTEGER NOT NULL);
CREATE TABLE spo2_scales (patient TEXT PRIMARY KEY, scale INTEGER NOT NULL, written_up INTEGER NOT NULL);
CREATE TABLE problems (key TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL,
    bed TEXT NOT NULL, patient_id TEXT NOT NULL, detail TEXT NOT NULL, written_up INTEGER NOT NULL
);
CREATE INDEX audit_by_age ON audit (written_up);
CREATE INDEX audit_salvages ON audit (id) WHERE action = 'salvage';
"""

MIGRATIONS = (_VERSION_1 + history_tables.VERSION_1, _VERSION_2 + history_tables.VERSION_2)
"""Script n takes a store from version n to n + 1. Never change one that was released: add another."""


class Definition(NamedTuple):
    """A table, index or trigger, as SQLite lists it."""

    type: str
    name: str
    table: str
    sql: str


_DEFINITIONS = "SELECT type, name, tbl_name, coalesce(sql, '') FROM sqlite_master"
_FIRST_WITH_CHECKSUMS = 2


def migrate(db: sqlite3.Connection, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Bring a store up to date in one transaction, so that an interrupted upgrade leaves it as it was."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version >= len(migrations):
        return
    try:
        db.executescript(f"BEGIN IMMEDIATE; {';'.join(migrations[version:])}; PRAGMA user_version = {len(migrations)}")
        if version < _FIRST_WITH_CHECKSUMS <= len(migrations):
            checksums.add_columns(db)
        db.execute("COMMIT")
    finally:
        db.rollback()


@cache
def definitions(version: int) -> list[Definition]:
    """What a store of this format consists of."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
        migrate(model, MIGRATIONS[:version])
        return list(map(Definition._make, model.execute(_DEFINITIONS)))


def has_its_definitions(db: sqlite3.Connection, version: int) -> bool:
    """Whether the tables and triggers are those of the store's format.

    Damage to the text of a table or trigger may leave one that SQLite accepts, and that means something else.
    """
    found, expected = ({_tokens(it) for it in each} for each in (db.execute(_DEFINITIONS), definitions(version)))
    return expected <= found if version else not found


def _tokens(definition: Sequence[object]) -> tuple[str, ...]:
    """The tokens of a definition, without the comments, spacing and quotes in which releases differ."""
    return tuple(re.findall(r'\w+|[^\s"]', re.sub("--.*", "", "\n".join(map(str, definition)))))
