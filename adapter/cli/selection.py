"""The options `--bed`, `--since` and `--until`, by which commands pick from what is stored."""

from typing import Annotated

import typer

from adapter.cli.arguments import known_bed
from adapter.cli.output import local, warn
from adapter.cli.typed_times import parse_time
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.core.times import FOREVER, to_iso
from adapter.service.config import Config
from adapter.service.control import ask
from adapter.store.period import Selection

_EXAMPLES = "such as 02:14, 'yesterday 23:40', '20m ago' or ISO 8601"
OnlyBed = Annotated[str | None, typer.Option("--bed", help="Only this bed.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help=f"From this time, {_EXAMPLES}.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but not at, this time.")]


def select(site: Config, bed: str | None, since: str | None, until: str | None) -> Selection:
    """Read `--bed`, `--since` and `--until`.

    An option that is left out limits nothing. An empty one, as from a script's unset variable, is refused.
    """
    now_ms = wall_ms()
    since_ms = -FOREVER if since is None else parse_time("--since", since, site.timezone, now_ms).ms
    until_ms = FOREVER if until is None else parse_time("--until", until, site.timezone, now_ms).ms
    if until_ms <= since_ms:
        raise UsageError("--until must be later than --since")
    return Selection(None if bed is None else known_bed(site, bed), since_ms, until_ms)


def warn_if_purged(site: Config, selection: Selection) -> None:
    """Say so if `--since` reaches back further than the store does, since the result would look complete."""
    if selection.since_ms == -FOREVER:
        return
    until_ms = min(ask(site.state_dir, "purged_until"), wall_ms())
    if until_ms and selection.since_ms <= until_ms:
        until = local(until_ms, site.timezone)
        warn(f"Delivered messages measured up to {until} may be missing: they have expired, or made room for others.")


def describe(selection: Selection) -> str:
    """The period in words, for the audit log."""
    since = "the start" if selection.since_ms == -FOREVER else to_iso(selection.since_ms)
    return f"from {since} to {'now' if selection.until_ms == FOREVER else to_iso(selection.until_ms)}"
