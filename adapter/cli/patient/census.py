"""`vitalgate patient import`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import to_builtins

from adapter.cli.arguments import known_bed
from adapter.cli.confirmation import confirm
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import local, say, say_table
from adapter.cli.patient.changes import moment
from adapter.cli.patient.wrong_patient import finish_rebinding, warn_of_misplaced
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.text import counted
from adapter.patients.census import CensusRow, read_census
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
    census = ask(site.state_dir, "census", now_ms=now_ms)
    stays = {stay["bed"]: stay for stay in census["stays"] if stay["since_ms"] <= now_ms}
    changes = [row for row in rows if row.bed in census["conflicts"] or not _agrees(row, stays.get(row.bed))]
    if not changes:
        say(f"Nothing to change: the history agrees with all {counted(len(rows), 'row')}.")
        return
    say_table(
        ("BED", "NOW", "BECOMES", "SINCE"),
        (
            (
                *(row.bed, stays[row.bed]["patient"]["id"] if row.bed in stays else "nobody"),
                *(row.patient.id if row.patient else "nobody", local(row.since_ms or now_ms, site.timezone)),
            )
            for row in changes
        ),
    )
    if not yes:
        confirm(f"Change {counted(len(changes), 'bed')}?")
    ask(site.state_dir, "import", rows=to_builtins(changes), user=current_user(), now_ms=now_ms)
    say(f"{counted(len(changes), 'bed')} changed; {len(rows) - len(changes)} agreed with the history.")
    warn_of_misplaced(finish_rebinding(site))


def _agrees(row: CensusRow, stay: dict[str, Any] | None) -> bool:
    """Whether the history already has all that the row says."""
    if not (row.patient and stay):
        return not (row.patient or stay)
    said = {name: value for name, value in to_builtins(row.patient).items() if name not in ("authority", "id_type")}
    return said.items() <= stay["patient"].items() and (row.since_ms is None or stay["since_ms"] <= row.since_ms)
