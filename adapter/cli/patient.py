"""`vitalgate patient`"""

from typing import Annotated, Any

import typer

from adapter.cli.arguments import known_bed
from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.cli.typed_times import parse_time
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError
from adapter.core.text import counted
from adapter.core.times import FOREVER, HOUR, MINUTE
from adapter.service.config import Config
from adapter.service.control import ask
from adapter.service.site import load_config

patient = typer.Typer(no_args_is_help=True, help="Who is in which bed, and messages that went to the wrong patient.")

MAX_ID_LENGTH = 64
Bed = Annotated[str, typer.Argument(help="As in the configuration, such as 'ICU^07'.")]
AnyBed = Annotated[str | None, typer.Argument(help="Only this bed.")]
Time = Annotated[
    str | None, typer.Option(help="Such as 02:14, 'yesterday 23:40', '20m ago' or ISO 8601.", metavar="TIME")
]


@patient.command()
def assign(
    bed: Bed,
    patient_id: Annotated[str, typer.Argument(metavar="ID", help="The patient's id at the hospital.")],
    since: Time = None,
    until: Time = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Put a patient in a bed, from now or from an earlier time; with --until, for a past period only."""
    site, now_ms, patient_id = load_config(config), wall_ms(), patient_id.strip()
    bed = known_bed(site, bed)
    if not 0 < len(patient_id) <= MAX_ID_LENGTH or not patient_id.isprintable() or patient_id == '""':
        raise UsageError(f"a patient id has 1 to {MAX_ID_LENGTH} printable characters")
    since_ms = _moment(site, "--since", since, now_ms)
    until_ms = _moment(site, "--until", until, now_ms) if until else None
    if until_ms is not None and until_ms <= since_ms:
        raise UsageError("--until must be later than --since")
    times = {"since_ms": since_ms, "until_ms": until_ms, "now_ms": now_ms}
    kind = {"id_type": site.patients.id_type, "authority": site.patients.id_authority or ""}
    result = ask(site.state_dir, "assign", bed=bed, patient_id=patient_id, user=current_user(), **times, **kind)
    period = f"from {local(since_ms, site.timezone)}" + (f" to {local(until_ms, site.timezone)}" if until_ms else "")
    say(f"{bed}: patient {patient_id} {period}")
    for other in result["stays"].keys() - {bed}:
        say(f"{other}: released for that time, as a patient is in one bed only")
    _warn_of_misplaced(result)


@patient.command()
def release(bed: Bed, since: Time = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Leave a bed without a patient, from now or from an earlier time."""
    site, now_ms = load_config(config), wall_ms()
    bed, at_ms = known_bed(site, bed), _moment(site, "--since", since, now_ms)
    result = ask(site.state_dir, "release", bed=bed, at_ms=at_ms, user=current_user(), now_ms=now_ms)
    say(f"{bed}: no patient from {local(at_ms, site.timezone)}")
    _warn_of_misplaced(result)


@patient.command("list")
def list_patients(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show who is in which bed now."""
    site = load_config(config)
    census = ask(site.state_dir, "census", now_ms=wall_ms())
    stays = [
        {
            "bed": s["bed"],
            "patient": s["patient"]["id"],
            "since": local(s["since_ms"], site.timezone),
            "until": None if s["until_ms"] == FOREVER else local(s["until_ms"], site.timezone),
            "source": s["source"],
            "user": s["user"],
        }
        for s in sorted(census["stays"], key=lambda stay: stay["bed"])
    ]
    if as_json:
        say_json(stays)
        return
    say_table(("BED", "PATIENT", "SINCE", "UNTIL", "SOURCE", "USER"), (list(stay.values()) for stay in stays))
    for bed, cause in census["conflicts"].items():
        say(f"{bed} is unassigned: {cause}", "yellow")
    _warn_of_misplaced(census)


@patient.command()
def history(bed: AnyBed = None, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Show every change, with its source, time and user."""
    site = load_config(config)
    changes = ask(site.state_dir, "changes", bed=bed and known_bed(site, bed))
    say_table(
        ("RECORDED", "EFFECTIVE", "CHANGE", "BED", "PATIENT", "SOURCE", "USER"),
        (
            (
                *(local(c["recorded_ms"], site.timezone), local(c["at_ms"], site.timezone)),
                *(c[key] for key in ("kind", "bed", "patient_id", "source", "user")),
            )
            for c in changes
        ),
    )


@patient.command()
def misplaced(bed: AnyBed = None, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the messages that were sent, or possibly sent, under the wrong patient."""
    site = load_config(config)
    messages = ask(site.state_dir, "misplaced", bed=bed and known_bed(site, bed))
    say_json(messages) if as_json else _show_misplaced(site, messages)


@patient.command()
def retract(
    bed: AnyBed = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dismiss: Annotated[bool, typer.Option(help="Send nothing: the chart was corrected by hand.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Withdraw the misplaced messages from the wrong chart, and send their readings to the right one."""
    site = load_config(config)
    messages = ask(site.state_dir, "misplaced", bed=bed and known_bed(site, bed))
    if not messages:
        say("No message is misplaced.")
        return
    _show_misplaced(site, messages)
    if not yes:
        typer.confirm(f"{'Dismiss' if dismiss else 'Withdraw'} {counted(len(messages), 'message')}?", abort=True)
    listed = [message["id"] for message in messages]
    count = ask(site.state_dir, "retract", messages=listed, dismiss=dismiss, user=current_user())
    say(f"{counted(count, 'message')} taken off the list." if dismiss else f"{counted(count, 'withdrawal')} queued.")


def _moment(site: Config, option: str, text: str | None, now_ms: int) -> int:
    typed = parse_time(option, text or "now", site.timezone, now_ms)
    if now_ms < ask(site.state_dir, "latest_time") - MINUTE:
        if not typed.has_date:  # "now" would rewrite the stay of whoever was in the bed back then
            raise UsageError(
                f"this box's clock is behind its last run; set it, or give the true date and time in {option}"
            )
    elif typed.ms > now_ms + MINUTE:
        raise UsageError(f"{option}: {text} lies in the future; the site's time zone is {site.timezone}")
    elif typed.day_is_guessed and now_ms - typed.ms > 12 * HOUR:  # a slip must not rewrite a whole day
        meant = local(typed.ms, site.timezone)
        raise UsageError(f"{option}: {text} was last over 12 hours ago; if you mean that, write '{meant}'")
    return typed.ms


def _show_misplaced(site: Config, messages: list[dict[str, Any]]) -> None:
    say_table(
        ("MESSAGE", "DESTINATION", "BED", "MEASURED", "FATE", "SENT AS", "BELONGS TO"),
        (
            (
                *(m["message_id"], m["destination"], m["bed"], local(m["time_ms"], site.timezone)),
                *(m["fate"], m["sent_as"], m["belongs_to"] or "nobody"),
            )
            for m in messages
        ),
    )


def _warn_of_misplaced(result: dict[str, Any]) -> None:
    if count := result["misplaced"]:
        say(f"{counted(count, 'message')} went, or may have gone, to the wrong patient.", "red")
        say("`vitalgate patient misplaced` lists them, and `vitalgate patient retract` withdraws them.")
