"""`vitalgate patient import`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import to_builtins
from msgspec.structs import replace

from adapter.cli.arguments import known_bed
from adapter.cli.confirmation import confirm
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import local, say, say_table
from adapter.cli.patient.changes import look_up, moment
from adapter.cli.patient.wrong_patient import finish_rebinding, warn_of_misplaced
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.core.text import counted
from adapter.patients.census import CensusRow, read_census
from adapter.patients.subjects import is_bed
from adapter.service.control import ask
from adapter.service.site import load_config


def import_census(
    file: Annotated[Path, typer.Argument(help="A CSV file with the columns bed and id.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Take who is in which bed from a spreadsheet. It shows the changes and asks; one bad row changes nothing."""
    site, now_ms = load_config(config), wall_ms()
    rows = read_census(file, site.patients, partial(known_bed, site), lambda text: moment(site, "since", text, now_ms))
    if any(row.since_ms is None for row in rows):
        moment(site, "the column since", None, now_ms)  # which refuses "now" while the box's clock is behind
    known = look_up(site, [row.patient.id for row in rows if row.patient], now_ms)
    notes = {row.bed: _note(row, known) for row in rows}
    rows = _under_present_ids(file, rows, known)
    census = ask(site.state_dir, "census", now_ms=now_ms)
    stays = {stay["bed"]: stay for stay in census["stays"] if stay["since_ms"] <= now_ms and is_bed(stay["bed"])}
    changes = [row for row in rows if row.bed in census["conflicts"] or not _agrees(row, stays.get(row.bed))]
    if not changes:
        say(f"Nothing to change: the history agrees with all {counted(len(rows), 'row')}.")
        return
    vacated = _vacated(rows, changes, stays)
    say_table(
        ("BED", "NOW", "BECOMES", "SINCE", "NOTE"),
        (
            (
                *(row.bed, stays[row.bed]["patient"]["id"] if row.bed in stays else "nobody"),
                *(row.patient.id if row.patient else "nobody", local(row.since_ms or now_ms, site.timezone)),
                notes.get(row.bed, "the file has its patient in another bed"),
            )
            for row in (*changes, *vacated)
        ),
    )
    beds = counted(len(changes) + len(vacated), "bed")
    if not yes:
        confirm(f"Change {beds}?")
    ask(site.state_dir, "import", rows=to_builtins(changes), user=current_user(), now_ms=now_ms)
    say(f"{beds} changed; {len(rows) - len(changes)} agreed with the history.")
    warn_of_misplaced(finish_rebinding(site))


def _note(row: CensusRow, known: dict[str, dict[str, Any]]) -> str:
    """What suggests that the row is out of date."""
    if not row.patient or not (found := known.get(row.patient.id)):
        return ""
    if found["is_discharged"]:
        return "the feed has discharged this patient"
    return f"{row.patient.id} has been merged into this id" if found["id"] != row.patient.id else ""


def _under_present_ids(file: Path, rows: list[CensusRow], known: dict[str, dict[str, Any]]) -> list[CensusRow]:
    """The rows with each id that was merged away replaced by the one that was kept."""
    result: list[CensusRow] = []
    beds: dict[str, str] = {}
    for bed, patient, since_ms in rows:
        present = patient and replace(patient, id=known.get(patient.id, {}).get("id", patient.id))
        if present and (other := beds.setdefault(present.id, bed)) != bed:
            raise UsageError(f"{file}: {other} and {bed} have the same patient, under two ids that have been merged")
        result.append(CensusRow(bed, present, since_ms))
    return result


def _vacated(rows: list[CensusRow], changes: list[CensusRow], stays: dict[str, dict[str, Any]]) -> list[CensusRow]:
    """The beds that the file does not list, and whose patients it puts elsewhere."""
    listed, since = {row.bed for row in rows}, {row.patient.id: row.since_ms for row in changes if row.patient}
    unlisted = {bed: stay["patient"]["id"] for bed, stay in stays.items() if bed not in listed}
    return [CensusRow(bed, None, since[patient]) for bed, patient in unlisted.items() if patient in since]


def _agrees(row: CensusRow, stay: dict[str, Any] | None) -> bool:
    """Whether the history already has all that the row says."""
    if not (row.patient and stay):
        return not (row.patient or stay)
    said = {name: value for name, value in to_builtins(row.patient).items() if name not in ("authority", "id_type")}
    return said.items() <= stay["patient"].items() and (row.since_ms is None or stay["since_ms"] <= row.since_ms)
