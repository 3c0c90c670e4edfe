"""Reads the header and rows of a CSV file, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from adapter.core.errors import UsageError
from adapter.core.numbers import AmbiguousNumber, values_by_decimal_mark

MEGABYTE = 1_000_000
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1000
MAX_RECORDS = 2000

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def fold(spelling: str) -> str:
    """The word in lower case and without spaces or punctuation, for comparing names."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", spelling).casefold())


def quoted(text: str) -> str:
    """A cell for a message: short, and with its control characters spelled out."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


class Table:
    """A CSV file, read as a stream. Its header is the early row with the most cells that `knows` accepts.

    That row also settles the separator, so neither a title above it nor decimal commas below it can mislead,
    as both do with `csv.Sniffer`.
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
        """The cell's number. Raises ValueError, with the cause, if it is none or is ambiguous."""
        if cell.isdecimal() and len(cell) < 40:  # nearly every cell of a long recording
            return float(cell)
        meanings = values_by_decimal_mark(cell)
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
        meanings = (values_by_decimal_mark(cell) for _, cells in islice(self, MAX_RECORDS) for cell in cells)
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
