"""A checksum on each stored row, since SQLite does not notice damage inside a value.

Triggers keep the checksums, so no operation has to think of them. An update adds the difference between the old and
the new content's checksum, so a row that was damaged before it is still seen to be damaged after it. The triggers
belong to our own connection: a row that another program has edited counts as damaged.
"""

from sqlite3 import Connection
from typing import Any
from zlib import crc32

from msgspec import msgpack

TABLES: dict[str, tuple[str, ...]] = {
    # table: the columns that its checksum leaves out. They change often, and a wrong value alters no chart.
    "records": (),
    "jobs": ("state", "reason", "settled_up"),
    "messages": ("receipt", "answered_ms", "answer", "payload"),  # zlib gives the payload a checksum of its own
    "meta": (),
    "devices": (),
    "episodes": (),
    "discards": (),
    "clock_marks": (),
    "audit": (),
    "rule_progress": (),
    "spo2_scales": (),
    "rebinds": (),
    "movements": (),
    "merges": (),
    "reused_ids": (),
    "bed_claims": (),
    "bed_periods": (),
    "beds_purged": (),
}
NEVER_RIGHT = -1
"""The checksum of a row that is known to be damaged."""
ROW_NOT_FOUND = "a new row cannot be found again"

_ARGUMENT = {
    # How a column of each type is passed to the checksum. Text goes as bytes, since damaged text may not be UTF-8, and
    # a value that has changed its type goes as one that the column cannot hold. SQLite sorts numbers < text < blobs.
    "INTEGER": "CASE WHEN {0} >= '' THEN x'' ELSE {0} END",
    "TEXT": "CASE WHEN {0} >= x'' THEN 0 ELSE CAST({0} AS BLOB) END",
    "BLOB": "CASE WHEN {0} < x'' THEN 0 ELSE {0} END",
}
_checksum_of: dict[str, str] = {}


class StoreDamaged(Exception):
    """An operation met more than one bad reading or message. The store is salvaged, and the operation runs again."""


def intact(table: str) -> str:
    """The SQL condition that a row of this table matches its checksum. `define` must have run."""
    return f"{table}.checksum IS {_checksum_of[table]}"


def require_intact(db: Connection, table: str) -> None:
    select(db, table, "1", f"WHERE NOT {intact(table)} LIMIT 1")


def select(db: Connection, table: str, columns: str, rest: str, parameters: Any = ()) -> list[list[Any]]:
    """Run `SELECT columns FROM table rest`, and raise if one of its rows does not match its checksum."""
    rows = db.execute(f"SELECT {intact(table)}, {columns} FROM {table} {rest}", parameters).fetchall()
    if not all(row[0] for row in rows):
        raise StoreDamaged(f"a row of {table} does not match its checksum")
    return [values for _, *values in rows]


def add_columns(db: Connection) -> None:
    """Give the rows of a format 1 store their checksums. Broken JSON is the only earlier damage that can be seen."""
    db.create_function("checksum_of", -1, _checksum, deterministic=True)
    for table in TABLES:
        db.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
        columns = _covered(db, table)
        is_json = [f"json_valid(CAST(coalesce({name}, 0) AS TEXT))" for name in columns if columns[name] == "BLOB"]
        value = f"iif({' AND '.join(is_json) or 'true'}, {_expression(table, columns)}, {NEVER_RIGHT})"
        db.execute(f"UPDATE {table} SET checksum = {value}")


def define(db: Connection) -> None:
    """Let a connection to an up-to-date store verify checksums."""
    db.create_function("checksum_of", -1, _checksum, deterministic=True)
    for table in TABLES.keys() - _checksum_of.keys():
        _checksum_of[table] = _expression(table, _covered(db, table))


def keep(db: Connection) -> None:
    """Let a connection to an up-to-date store keep the checksums of what it writes, and verify them."""
    define(db)
    for table in TABLES:
        columns = _covered(db, table)
        old, new = _expression("old", columns), _expression("new", columns)
        key = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,))] or ["rowid"]
        this_row = " AND ".join(f"{name} = new.{name}" for name in key)
        differs = " OR ".join(f"old.{name} IS NOT new.{name}" for name in columns)
        # A damaged table can take a row and then not find it. Without a checksum, a salvage would leave it out.
        db.execute(
            f"""CREATE TEMP TRIGGER {table}_inserted AFTER INSERT ON {table} BEGIN
                    UPDATE {table} SET checksum = {new} WHERE {this_row};
                    SELECT RAISE(ABORT, '{ROW_NOT_FOUND}') WHERE changes() = 0;
                END"""
        )
        db.execute(
            f"""CREATE TEMP TRIGGER {table}_updated AFTER UPDATE OF {", ".join(columns)} ON {table} WHEN {differs}
                BEGIN UPDATE {table} SET checksum = checksum - {old} + {new} WHERE {this_row}; END"""
        )


def _covered(db: Connection, table: str) -> dict[str, str]:
    """The columns that the table's checksum covers, each with its declared type."""
    columns = db.execute("SELECT name, type FROM pragma_table_info(?)", (table,))
    return {name: kind for name, kind in columns if name not in (*TABLES[table], "checksum")}


def _expression(row: str, columns: dict[str, str]) -> str:
    return f"checksum_of({', '.join(_ARGUMENT[kind].format(f'{row}.{name}') for name, kind in columns.items())})"


def _checksum(*values: object) -> int:
    return crc32(msgpack.encode(values))
