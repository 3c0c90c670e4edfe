"""Tables as people and spreadsheets save them."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from adapter.core.errors import UsageError

MEGABYTE = 1_000_000
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1000
MAX_RECORDS = 2000

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d\d?)?"
    )
    for mark, grouping in (".,", ",.")
}

log = logging.getLogger(__name__)


def fold(spelling: str) -> str:
    """What is left of a word without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", spelling).casefold())


def quoted(text: str) -> str:
    """A cell for a message: short, and with its control characters spelled out."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


class Table:
    """A CSV file, read as a stream. Its header is the early row with the most cells that `knows` accepts.

    That row also settles the separator, so neither a title above it nor decimal commas below it can mislead.
    """

    def __init__(self, path: Path, knows: Callable[[str], object], max_bytes: int, decimal_mark: str = "") -> None:
        self.path = path
        self.header: list[str] = []
        self.header_row = 1
        self.size = self.bytes_read = 0
        self.is_cut_off = False
        """The row last given is short of cells and has no line end."""
        self._stated_mark = decimal_mark
        self._separator = ","
        self._find_header(self._read_head(max_bytes), knows)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header that is not empty: its number, and as many trimmed cells as the header has."""
        width = len(self.header)
        for row, cells in self._rows():
            if any(cells[width:]):
                raise self.error(row, f"more cells than the header has; quote any that holds {self._separator!r}")
            if any(cells) and cells != self.header:
                yield row, cells[:width] + [""] * (width - len(cells))

    def error(self, row: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}: row {row}: {cause}")

    def number(self, cell: str) -> float:
        """Raises ValueError, with the cause, unless the cell is one number beyond doubt."""
        if cell.isdecimal() and len(cell) < 40:  # nearly every cell of a long recording
            return float(cell)
        meanings = _meanings(cell)
        if not meanings:
            raise ValueError(f"{quoted(cell)} is not a number")
        if len(set(meanings.values())) == 1:
            return next(iter(meanings.values()))
        if self._decimal_mark:
            return meanings[self._decimal_mark]
        raise AmbiguousNumber(f"{quoted(cell)} can mean {min(meanings.values()):g} or {max(meanings.values()):g}")

    @cached_property
    def _decimal_mark(self) -> str:
        """For a number such as 1,234: the mark that the file's other numbers use, if they agree."""
        if self._stated_mark:
            return self._stated_mark
        meanings = (_meanings(cell) for _, cells in islice(self, MAX_RECORDS) for cell in cells)
        marks = {mark for meaning in meanings if len(meaning) == 1 for mark in meaning}
        if not marks and self._separator == ",":
            return "."
        return marks.pop() if len(marks) == 1 else ""

    def _read_head(self, max_bytes: int) -> str:
        from charset_normalizer import from_bytes

        try:
            self.size = self.path.stat().st_size
            if not self.path.is_file():
                raise UsageError(f"{self.path}: not a regular file")
            with self.path.open("rb") as file:
                head = file.read(MEGABYTE)
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from None
        if head.startswith(_WORKBOOK_SIGNATURES):
            raise UsageError(f"{self.path}: a workbook or an archive; save as CSV")
        if self.size > max_bytes:
            raise UsageError(f"{self.path}: larger than the limit of {max_bytes // MEGABYTE} MB")
        # With next to no sample to judge by likelihood, good UTF-8 is never passed over for looking odd.
        text = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1, steps=1, chunk_size=4).best()
        if text is None:
            raise UsageError(f"{self.path}: not text; save as CSV in UTF-8")
        self._encoding = text.encoding
        return str(text)

    def _find_header(self, head: str, knows: Callable[[str], object]) -> None:
        stated = re.match(r'"?sep=([^\w"\r\n])', head, re.IGNORECASE)
        best = (0, 0)
        for separator in stated[1] if stated else _SEPARATORS:
            reader = csv.reader(io.StringIO(head, newline=None), delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):  # under a wrong separator, a quote may never close
                for cells in islice(reader, MAX_TITLE_ROWS + 1):
                    names = [" ".join(cell.split()) for cell in cells[: MAX_COLUMNS + 1]]
                    if (score := (sum(bool(name and knows(name)) for name in names), len(names))) > best:
                        best, self.header, self.header_row, self._separator = score, names, reader.line_num, separator
        if not any(self.header):
            raise UsageError(f"{self.path}: no header in the first {MAX_TITLE_ROWS} rows")
        if len(self.header) > MAX_COLUMNS:
            raise self.error(self.header_row, f"more than the limit of {MAX_COLUMNS} columns")

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        padding = re.compile(rf'(?<=") +(?={re.escape(self._separator)}|$)')
        with self.path.open("rb") as binary, io.TextIOWrapper(binary, self._encoding, errors="replace") as file:
            line = ""
            lines = (line := padding.sub("", text) for text in islice(file, self.header_row, None))
            # Strict, or a quote that is never closed would swallow the rows below it.
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
            row = self.header_row + 1
            try:
                for cells in reader:
                    self.bytes_read = binary.tell()
                    self.is_cut_off = len(cells) < len(self.header) and not line.endswith("\n")
                    yield row, [cell.strip() for cell in cells]
                    row = self.header_row + reader.line_num + 1
            except csv.Error as error:
                raise self.error(row, f"a quote is out of place or not closed ({error})") from None


class AmbiguousNumber(ValueError):
    """Nothing tells whether its mark stands before decimals or between thousands."""


@lru_cache(4096)
def _meanings(cell: str) -> Mapping[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if len(text) < 40 and pattern.fullmatch(text)
    }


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
        text = self[column]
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


_MONTH = r"(?:jan|feb|mar|mär|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_SPREADSHEET_DAMAGE = {
    "a number": r"\d+(?:[.,]\d+)?e[+-]\d+|\d+[.,]0+|\d{1,3}(?:[, ]\d{3})+|\d{1,3}(?:\.\d{3}){2,}",
    "a date": (
        r"(?:\d\d?([/.-])\d\d?\1(?:\d\d){1,2}|\d{4}([/.-])\d\d?\2\d\d?)(?:[ t]\d\d?:.+)?"
        rf"|\d\d?[. -]+{_MONTH}(?:[. -]+\d{{2,4}})?|{_MONTH}[. -]+\d{{2,4}}"
    ),
}


def read_records(path: Path, columns: Mapping[str, Sequence[str]]) -> list[Record]:
    """A small table. `columns` gives each column's name and its other spellings; the first column is required."""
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
            _pass_over(table, index, header, absent)
    records = [Record(table, row, dict(zip(names, cells, strict=True))) for row, cells in rows]
    return [record for record in records if any(map(record.__getitem__, columns)) and not record[key].startswith("#")]


def _pass_over(table: Table, index: int, header: str, absent: Mapping[str, str]) -> None:
    """A column of the site's own is fine, but a misspelt `unit` must not go unnoticed."""
    if header.startswith("#") or fold(header) in ("note", "notes", "comment", "comments"):
        return
    for word in (header, *re.split(r"[\W_]+", header)):
        if near := get_close_matches(fold(word), absent, n=1, cutoff=0.75):
            raise table.error(
                table.header_row,
                f"unknown column {quoted(header)}; did you mean {absent[near[0]]!r}? If not, start its name with #",
            )
    log.warning("%s: column %s is not read", table.path, quoted(header) if header else index + 1)
