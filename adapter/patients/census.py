"""Reads a census: a spreadsheet of who is in which bed."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.core.records import Record, read_records
from adapter.core.tables import fold, quoted
from adapter.patients.ids import MAX_ID_LENGTH, is_valid_id
from adapter.patients.settings import Patients

_COLUMNS = {
    "bed": ("location", "bed name"),
    "id": ("patient id", "mrn", "patient number", "hospital number", "medical record number"),
    "name": ("patient", "patient name", "full name"),
    "family name": ("family", "last name", "surname"),
    "given name": ("given", "first name", "forename"),
    "birth date": ("date of birth", "dob", "born", "birthday"),
    "sex": ("gender",),
    "visit": ("visit number", "visit id", "encounter", "csn"),
    "account": ("account number", "account id"),
    "since": ("from", "in bed since"),  # not the time of admission, when the bed may have been someone else's
}
_SEXES = {"f": "F", "female": "F", "m": "M", "male": "M", "o": "O", "other": "O", "u": "U", "unknown": "U", "": ""}
_NO_IDS = {"", "0", "na", "none", "null", "empty", "vacant", "free", "unoccupied", "closed", "blocked", "unknown"}
"""What people write where there is no patient, as `fold` gives it. A dash or a question mark folds to nothing."""
_YEAR_FIRST = re.compile(r"\d{4}")
_NO_DEFAULT = datetime(1, 1, 1), datetime(2, 2, 2)


class CensusRow(NamedTuple):
    bed: str
    patient: Patient | None
    """None for a bed that the census lists as empty."""
    since_ms: int | None


def read_census(
    path: Path, config: Patients, find_bed: Callable[[str], str], read_time: Callable[[str], int]
) -> list[CensusRow]:
    """Read a census. Raises UsageError, naming the row, at the first that is bad. The callbacks may raise it too."""
    records = read_records(path, _COLUMNS)
    if not records or "id" not in records[0].cells:
        raise UsageError(f"{path}: a census needs the columns bed and id, and at least one row")
    day_first = _orders_that_fit(records)
    rows: list[CensusRow] = []
    first_row: dict[tuple[str, str], int] = {}
    for record in records:
        patient, since = _patient(record, config, day_first), record["since"]
        try:
            rows.append(CensusRow(find_bed(record["bed"]), patient, read_time(since) if since else None))
        except UsageError as error:
            raise record.error(str(error)) from None
        for what in (("bed", rows[-1].bed), ("id", patient.id if patient else "")):
            if what[1] and first_row.setdefault(what, record.row) != record.row:
                raise record.error(f"this {what[0]} is in row {first_row[what]} too")
    return rows


def _patient(record: Record, config: Patients, day_first: set[bool]) -> Patient | None:
    if not (number := record.code("id")):
        if any(record[column] for column in _COLUMNS if column not in ("bed", "since")):
            raise record.error("id is empty, though the row describes a patient")
        return None
    if not is_valid_id(number):
        raise record.error(f"id: a patient id has 1 to {MAX_ID_LENGTH} printable characters")
    if fold(number) in _NO_IDS:
        raise record.error(f"id: {quoted(number)} is no patient's id; for an empty bed, leave the cell empty")
    if (sex := _SEXES.get(fold(record["sex"]))) is None:
        raise record.error(f"sex: write F, M, O or U, not {quoted(record['sex'])}")
    # Without a comma, nothing says which part of a name is the family's, so it stays whole.
    family, _, given = (part.strip() for part in record["name"].partition(","))
    return Patient(
        *(number, config.id_authority or "", config.id_type),
        family=record["family name"] or family,
        given=record["given name"] or given,
        birth_date=_birth_date(record, day_first),
        sex=sex,
        visit=record.code("visit"),
        account=record.code("account"),
    )


def _orders_that_fit(records: list[Record]) -> set[bool]:
    """Whether the day comes first, as far as the dates that can be read only one way show it."""
    meanings = (_meanings(record["birth date"]) for record in records)
    shown = {next(iter(each)) for each in meanings if len(each) == 1}
    return shown if len(shown) == 1 else {True, False}


def _birth_date(record: Record, day_first: set[bool]) -> str:
    if not (text := record["birth date"]):
        return ""
    meanings = _meanings(text)
    dates = {born for order, born in meanings.items() if order in day_first or len(meanings) == 1}
    if len(dates) != 1:
        why = "could have day or month first" if dates else "is not a whole date with a year of four digits"
        raise record.error(f"birth date: {quoted(text)} {why}; write it as 1970-03-01")
    return dates.pop().isoformat().replace("-", "")


def _meanings(text: str) -> dict[bool, date]:
    """The date that the text means if the day comes first (True), and if not. Where the order is plain, both agree."""
    from dateutil import parser  # the daemon needs only CensusRow, and this is a megabyte

    found: dict[bool, date] = {}
    if not re.search(r"\d{4}", text):
        return found
    is_plain = _YEAR_FIRST.match(text) or not re.match(r"\d\d?[/-]\d\d?[/-]", text)
    for day_first in (True, False):
        as_written = not _YEAR_FIRST.match(text) if is_plain else day_first
        with suppress(ValueError, OverflowError):
            one, other = (parser.parse(text, default=each, dayfirst=as_written).date() for each in _NO_DEFAULT)
            if one == other and (is_plain or int(re.split(r"\D", text)[0]) == (one.day if day_first else one.month)):
                found[day_first] = one
    return found
