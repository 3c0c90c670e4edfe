"""A history of patients in memory."""

import sqlite3

from adapter.store.history import tables


def empty_history():
    db = sqlite3.connect(":memory:")
    db.executescript(tables.VERSION_1 + tables.VERSION_2)
    return db
