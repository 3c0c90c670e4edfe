"""Reads what SQLite can still reach in a damaged store. Only its log is folded into it; no row is changed."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from adapter.store.connection import connect, is_disk_failure
from adapter.store.schema import MIGRATIONS, definitions

Row = tuple[Any, ...]
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)  # the last, for a value of absurd length
_LAST_ROWID = 2**62


class DamagedFile:
    def __init__(self, path: Path) -> None:
        self.incomplete: set[str] = set()
        """The tables of which some part could not be read."""
        self._db = connect(path)
        self.query("PRAGMA writable_schema = ON")  # SQLite then passes over a broken definition, and a missing end
        names = {name for (name,) in self.query("SELECT name FROM sqlite_master")}
        formats = range(len(MIGRATIONS), 0, -1)
        self.format = min(formats, key=lambda version: len(names ^ {it.name for it in definitions(version)}))
        """The format whose tables it has; the number in its header may be damaged too."""
        self._use_sound_definitions()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def query(self, statement: str, *parameters: object) -> list[Row]:
        """The statement's rows, or none if it meets damage."""
        try:
            return self._db.execute(statement, parameters).fetchall()
        except _UNREADABLE as error:
            _raise_if_out_of_room(error)
            return []

    def has_sound_pages(self, table: str) -> bool:
        """Whether SQLite finds a table's pages in order.

        A page that has lost count of its rows gives no error when it is read, so `incomplete` is not enough.
        """
        return table not in self.incomplete and self.query(f"PRAGMA integrity_check({table})") == [("ok",)]

    def rows(self, table: str, columns: list[str], key: list[str]) -> Iterator[Row]:
        """A table's readable rows, some perhaps twice. `key` is empty for a table with row ids."""
        if not key:
            yield from self._by_rowid(table, ", ".join(columns))
            return
        for order in ("ASC", "DESC"):  # from each end up to the damage
            ordering = ", ".join(f"{name} {order}" for name in key)
            yield from self._until_damage(table, f"SELECT {', '.join(columns)} FROM {table} ORDER BY {ordering}")
            if table not in self.incomplete:
                return

    def _by_rowid(self, table: str, columns: str) -> Iterator[Row]:
        """Past a broken page, seek further and further ahead until rows come again."""
        query = f"SELECT rowid, {columns} FROM {table} NOT INDEXED WHERE rowid >= ? ORDER BY rowid"
        start, skipped = 0, 0
        while start < _LAST_ROWID:
            before = start
            try:
                # One row alone comes first: a cursor reads ahead, and so loses the last row before the damage.
                for statement in (f"{query} LIMIT 1", query):
                    for rowid, *row in self._db.execute(statement, (start,)):
                        start = max(before, min(rowid + 1, _LAST_ROWID))
                        yield tuple(row)
                return
            except _UNREADABLE as error:
                _raise_if_out_of_room(error)
                self.incomplete.add(table)
            step = 0 if start > before else 1 + skipped // 256
            start, skipped = start + step, skipped + step if step else 0

    def _until_damage(self, table: str, statement: str) -> Iterator[Row]:
        try:
            yield from self._db.execute(statement)
        except _UNREADABLE as error:
            _raise_if_out_of_room(error)
            self.incomplete.add(table)

    def _use_sound_definitions(self) -> None:
        """Put our own text in place of each table's definition, in a transaction that is never committed."""
        self.query("BEGIN")
        for it in definitions(self.format):
            change = "UPDATE sqlite_master SET type = ?, tbl_name = ?, sql = ? WHERE name = ? AND sql IS NOT ?"
            self.query(change, it.type, it.table, it.sql, it.name, it.sql)
        self.query("PRAGMA writable_schema = RESET")
        self.query("PRAGMA writable_schema = ON")


def _raise_if_out_of_room(error: Exception) -> None:
    """What cannot be read for want of room can be read later. A sector that gives an I/O error is lost."""
    name = getattr(error, "sqlite_errorname", "")
    if is_disk_failure(error) and name.startswith(("SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_IOERR_SHM")):
        raise error
