"""Query results for people and JSON."""

from sqlite3 import Connection
from typing import Any


def dicts(db: Connection, query: str, *parameters: object) -> list[dict[str, Any]]:
    cursor = db.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]
