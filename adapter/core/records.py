"""Reads a site's small tables, whose columns have fixed names: its channels and its codes."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from adapter.core.errors import UsageError
from adapter.core.numbers import AmbiguousNumber
from adapter.core.tables import MAX_RECORDS, MEGABYTE, Table, fold, quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    """A row of a table whose columns have fixed meanings. A column that the file lacks reads as empty."""

    table: Table
    row: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        text = unicodedata.normalize("NFC", " ".join(self.cells.get(column, "").split()))
        if not re.sub("[\u200c\u200d]", "", text).isprintable():  # joiners are part of Persian and of emoji
            raise self.error(f"{column}: {quoted(text)} holds a character that is not text")
        if re.fullmatch(r"#{3,}|#[A-Z/0]+[!?]|#N/?[AV]", text):
            raise self.error(f"{column}: {quoted(text)} is a spreadsheet's error mark")
        return text

    def error(self, cause: str) -> UsageError:
        return self.table.error(self.row, cause)

    def number(self, column: str) -> float | None:
        if not (text := self[column]):
            return None
        try:
            return self.table.number(text)
        except AmbiguousNumber as error:
            raise self.error(f"{column}: {error}; drop the thousands mark, or add a decimal") from None
        except ValueError as error:
            raise self.error(f"{column}: {error}") from None

    def decimals(self, column: str) -> int | None:
        count = self.number(column)
        if count is not None and count not in range(7):
            raise self.error(f"{column}: write the number of decimals, from 0 to 6, not {quoted(self[column])}")
        return None if count is None else int(count)

    def code(self, column: str) -> str:
        """An identifier, unless a spreadsheet has mangled it. `'CODE` and `="CODE"` are taken as they are."""
        text = self[column].translate(_FROM_FULL_WIDTH)
        if not text.isprintable():
            raise self.error(f"{column}: {quoted(text)} holds an invisible character")
        if literal := re.fullmatch(r"'(.+?)'?|=\"(.+)\"", text):
            return literal[1] or literal[2]
        for damage, pattern in _SPREADSHEET_DAMAGE.items():
            if re.fullmatch(pattern, text, re.IGNORECASE):
                raise self.error(
                    f"{column}: {quoted(text)} looks like a code that a spreadsheet turned into {damage}; "
                    "format the column as text and enter it again, or start it with ' if it is right"
                )
        return text


_FROM_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
"""East Asian keyboards type digits and letters that look like those of an id, and are other characters."""
_MONTH = r"(?:jan|feb|mar|mär|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_SPREADSHEET_DAMAGE = {
    "a number": r"\d+(?:[.,]\d+)?e[+-]\d+|\d+[.,]0+|\d{1,3}(?:[, ]\d{3})+|\d{1,3}(?:\.\d{3}){2,}",
    "a date": (
        r"(?:\d\d?([/.-])\d\d?\1(?:\d\d){1,2}|\d{4}([/.-])\d\d?\2\d\d?)(?:[ t]\d\d?:.+)?"
        rf"|\d\d?[. -]+{_MONTH}(?:[. -]+\d{{2,4}})?|{_MONTH}[. -]+\d{{2,4}}"
    ),
}


def read_records(path: Path, columns: Mapping[str, Sequence[str]]) -> list[Record]:
    """Read a table. `columns` gives each column's name and its other spellings; the first column is required."""
    by_spelling = {fold(spelling): name for name, others in columns.items() for spelling in (name, *others)}
    table = Table(path, lambda header: fold(header) in by_spelling, MEGABYTE)
    names = [by_spelling.get(fold(header), "") for header in table.header]
    if (key := next(iter(columns))) not in names:
        raise UsageError(f"{path}: no header with a column {key!r}; the columns are {', '.join(columns)}")
    if twice := [name for name in columns if names.count(name) > 1]:
        raise table.error(table.header_row, f"two columns for {twice[0]!r}")

    rows = list(islice(table, MAX_RECORDS + 1))
    if len(rows) > MAX_RECORDS:
        raise UsageError(f"{path}: more than the limit of {MAX_RECORDS} rows")
    absent = {spelling: name for spelling, name in by_spelling.items() if name not in names}
    for index, header in enumerate(table.header):
        if not names[index] and any(cells[index] for _, cells in rows):
            _report_unread_column(table, index, header, absent)
    records = [Record(table, row, dict(zip(names, cells, strict=True))) for row, cells in rows]
    return [record for record in records if any(map(record.__getitem__, columns)) and not record[key].startswith("#")]


def _report_unread_column(table: Table, index: int, header: str, absent: Mapping[str, str]) -> None:
    """Log a column that is not read, or refuse it if its name looks like a misspelling of a missing one."""
    if header.startswith("#") or fold(header) in ("note", "notes", "comment", "comments"):
        return
    for word in (header, *re.split(r"[\W_]+", header)):
        if near := get_close_matches(fold(word), absent, n=1, cutoff=0.75):
            raise table.error(
                table.header_row,
                f"unknown column {quoted(header)}; did you mean {absent[near[0]]!r}? If not, start its name with #",
            )
    log.warning("%s: column %s is not read", table.path, quoted(header) if header else index + 1)
