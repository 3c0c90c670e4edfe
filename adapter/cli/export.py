"""`vitalgate export`"""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec import convert

from adapter.cli.data_taken import record_data_taken
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.selection import OnlyBed, Since, Until, describe, select, warn_if_purged
from adapter.core.catalogue import Catalogue, standard_catalogue
from adapter.core.errors import Failure
from adapter.core.model import Event, Value
from adapter.core.site_channels import load_site_channels
from adapter.core.tables import MEGABYTE
from adapter.core.text import counted, printable
from adapter.core.times import to_iso
from adapter.service.config import Config
from adapter.service.control import ask_pages
from adapter.service.site import load_config

_BEFORE_VALUES = ("time", "bed", "patient", "device")
_AFTER_VALUES = ("event", "event phase", "event priority", "event text", "event values", "outcome")
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
"""Where a spreadsheet would see a formula start: in a cell, or after a semicolon, at which some split cells."""


def export(bed: OnlyBed = None, since: Since = None, until: Until = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Print the stored readings and events as CSV, each with its patient and what became of it."""
    site = load_config(config)
    selection, catalogue = select(site, bed, since, until), _catalogue(site)
    record_data_taken(site.state_dir, "export", describe(selection), selection.bed or "")
    warn_if_purged(site, selection)
    # The header names the channels that occur, so all records are read before any is printed.
    with SpooledTemporaryFile(32 * MEGABYTE, "w+") as spool:
        seen: set[str] = set()
        damaged = 0
        for found in ask_pages(site.state_dir, "read", selection=selection):
            page, damaged = list(filter(None, found)), damaged + found.count(None)
            seen.update(*(record["body"].get("values", ()) for record in page))
            print(json.dumps(page), file=spool)
        spool.seek(0)
        channels = [*(name for name in catalogue if name in seen), *sorted(seen - catalogue.keys())]
        records = (record for line in spool for record in json.loads(line))
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
            csv.writer(output).writerows(map(_cells, _rows(records, channels, catalogue, site)))
    if damaged:
        raise Failure(f"{counted(damaged, 'record was', 'records were')} damaged on the disk, and left out")


def _catalogue(site: Config) -> Catalogue:
    return load_site_channels(site.channels, standard_catalogue()) if site.channels else standard_catalogue()


def _rows(
    records: Iterable[dict[str, Any]], channels: list[str], catalogue: Catalogue, site: Config
) -> Iterator[list[Value]]:
    yield [*_BEFORE_VALUES, *(_heading(name, catalogue) for name in channels), *_AFTER_VALUES]
    for record in records:
        values, event = record["body"].get("values", {}), record["body"].get("event")
        outcomes = (
            f"{destination}: {state}" + " (sent under another patient)" * misplaced
            for destination, state, misplaced in record["outcomes"]
        )
        yield [
            *(to_iso(record["time_ms"], site.timezone), record["bed"], record["patient_id"] or "", record["device"]),
            *(values.get(name, "") for name in channels),
            *(_event_cells(convert(event, Event)) if event else [""] * 5),
            ", ".join(outcomes),
        ]


def _heading(name: str, catalogue: Catalogue) -> str:
    channel = catalogue.get(name)
    return f"{name} [{channel.unit.ucum}]" if channel and channel.value_type == "number" else name


def _event_cells(event: Event) -> list[str]:
    """An event's cells. Its values share one cell, since in the channels' columns they would pass for readings."""
    values = " ".join(f"{name}={_text(value)}" for name, value in event.values.items())
    return [event.rule, event.phase, event.priority, event.text, values]


def _cells(row: list[Value]) -> list[str]:
    """Numbers as they are, and text with an apostrophe wherever a spreadsheet could take it for a formula."""
    return [_FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else _text(cell) for cell in row]


def _text(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:z.6f}".rstrip("0").removesuffix(".")
