"""`vitalgate queue`"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from adapter.cli.confirmation import confirm
from adapter.cli.job_text import reason_of, show_job
from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.cli.selection import OnlyBed, Since, Until, describe, select, warn_if_purged
from adapter.cli.user import current_user
from adapter.core.errors import Failure, UsageError, suggest
from adapter.core.text import counted
from adapter.core.times import format_duration
from adapter.service.config import Config
from adapter.service.control import ask, ask_pages
from adapter.service.site import load_config
from adapter.store.period import Selection

queue = typer.Typer(no_args_is_help=True, help="Parked and waiting messages, whether or not the daemon runs.")


class Waiting(StrEnum):
    PARKED = "parked"
    HELD = "held"
    QUEUED = "queued"


_ID_HELP = "A number from `queue list`, or a message id (MSH-10)."
Ids = Annotated[list[str] | None, typer.Argument(metavar="ID...", help=_ID_HELP)]
OnlyDestination = Annotated[str | None, typer.Option("--destination", "-d", help="Only this destination.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@queue.command("list")
def list_jobs(
    state: Annotated[Waiting | None, typer.Option(help="Only messages in this state.")] = None,
    destination: OnlyDestination = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """List parked, held and queued messages, oldest first."""
    site = _load(config, destination)
    jobs = ask(site.state_dir, "list", states=[state] if state else list(Waiting), destination=destination, limit=limit)
    if as_json:
        say_json(jobs)
        return
    say_table(
        ("ID", "DESTINATION", "STATE", "BED", "MEASURED", "CONTENT", "MESSAGE ID", "REASON"),
        (
            (
                *(job["id"], job["destination"], job["state"], _source_of(job), local(job["time_ms"], site.timezone)),
                *(job["event"] or job["kind"], job["message_id"], reason_of(job)),
            )
            for job in jobs
        ),
    )
    if len(jobs) == limit:
        say(f"These are the first {limit}; --limit shows more.")


def _source_of(job: dict[str, Any]) -> str:
    """The job's bed or, for a trolley or a wearable that has none, its device."""
    return str(job["bed"] or f"device {job['device']}")


@queue.command()
def show(
    job_id: Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP)],
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Show a message as it was sent, with the receiver's answer."""
    site = load_config(config)
    job = ask(site.state_dir, "show", name=job_id)
    if not job:
        raise Failure(f"there is no message {job_id!r} in the store")
    say_json(job) if as_json else show_job(job, site.timezone)


@queue.command()
def resend(
    ids: Ids = None,
    everything: Annotated[bool, typer.Option("--all", help="Every parked message.")] = False,
    delivered: Annotated[bool, typer.Option("--delivered", help="What the receiver has already accepted.")] = False,
    bed: OnlyBed = None,
    since: Since = None,
    until: Until = None,
    destination: OnlyDestination = None,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Queue parked or delivered messages again, with today's settings. After correcting a mapping, reload first."""
    if delivered:
        if ids or everything:
            raise UsageError("--delivered picks by --bed, --since and --until, and takes no ids and no --all")
        site = _load(config, destination)
        _resend_delivered(site, select(site, bed, since, until), destination, yes)
        return
    if (bed, since, until) != (None, None, None):
        raise UsageError("--bed, --since and --until go with --delivered")
    folder, names = _load(config, destination).state_dir, _names(ids, everything)
    count = ask(folder, "resend", names=names, destination=destination, user=current_user())
    _report(count, ids, "queued again")


@queue.command()
def discard(
    ids: Ids = None,
    everything: Annotated[bool, typer.Option("--all", help="Every message in --state.")] = False,
    state: Annotated[Waiting, typer.Option(help="What --all means.")] = Waiting.PARKED,
    destination: OnlyDestination = None,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Give messages up for good. `status` counts them, with their time range."""
    names, states = _names(ids, everything), [state] if everything else list(Waiting)
    folder = _load(config, destination).state_dir
    picked, last_job = {"names": names, "destination": destination, "states": states}, None
    if sys.stdin.isatty() and not yes:  # a script has no terminal, and is not asked
        count, last_job = ask(folder, "count", **picked)  # what comes while the question stands was not agreed to
        if count:
            confirm(f"Discard {counted(count, 'message')} for good?")
    count = ask(folder, "discard", **picked, last_job=last_job, user=current_user())
    _report(count, ids, "discarded")


def _resend_delivered(site: Config, selection: Selection, destination: str | None, yes: bool) -> None:
    to = [destination] if destination else list(site.destinations)
    warn_if_purged(site, selection)
    count = sum(ask_pages(site.state_dir, "count_delivered", selection=selection, to=to))
    if not count:
        kept = format_duration(min(site.store.keep_delivered, site.patients.retention))
        raise Failure(f"no delivered message matches; they are kept for up to {kept}")
    what = f"{counted(count, 'delivered message')} to {', '.join(to)}"
    if not yes:
        confirm(f"Send {what} again?")
    entry = {"user": current_user(), "detail": f"{what}, {describe(selection)}"}
    _report(
        sum(ask_pages(site.state_dir, "resend_delivered", selection=selection, to=to, **entry)), None, "queued again"
    )


def _load(file: Path, destination: str | None) -> Config:
    """Load the configuration, and refuse a destination that is neither in it nor has messages waiting."""
    site = load_config(file)
    is_unknown = destination is not None and destination not in site.destinations
    if is_unknown and not ask(site.state_dir, "list", states=list(Waiting), destination=destination, limit=1):
        raise UsageError(f"there is no destination {destination!r}{suggest(destination or '', site.destinations)}")
    return site


def _names(ids: list[str] | None, everything: bool) -> list[str] | None:
    if bool(ids) == everything:
        raise UsageError("name some messages, or give --all")
    return ids or None


def _report(count: int, ids: list[str] | None, what: str) -> None:
    say(f"{counted(count, 'message')} {what}.")
    if ids and count < len(set(ids)):
        raise Failure(f"{len(set(ids)) - count} of those named are not waiting; see `vitalgate queue list`")
