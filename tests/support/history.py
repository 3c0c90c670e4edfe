"""A history of patients in memory."""

import sqlite3

from adapter.store import checksums
from adapter.store.schema import migrate


def empty_history():
    db = sqlite3.connect(":memory:")
    migrate(db)
    checksums.keep(db)
    return db
