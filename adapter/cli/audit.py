"""`vitalgate audit`"""

from typing import Annotated

import typer

from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.cli.selection import OnlyBed, Since, Until, select
from adapter.service.control import ask
from adapter.service.site import load_config


def audit(
    bed: OnlyBed = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Show who changed patients, the queue or the configuration, who took data out, and when."""
    site = load_config(config)
    entries = ask(site.state_dir, "audit", **select(site, bed, since, until)._asdict(), limit=limit)
    if as_json:
        say_json(entries)
        return
    columns = ("user", "action", "bed", "patient_id", "detail")
    say_table(
        ("TIME", "USER", "ACTION", "BED", "PATIENT", "DETAIL"),
        ((local(entry["time_ms"], site.timezone), *(entry[key] for key in columns)) for entry in entries),
    )
    if len(entries) == limit:
        say(f"These are the last {limit}; --limit shows more.")
