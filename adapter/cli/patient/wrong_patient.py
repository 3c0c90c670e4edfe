"""`vitalgate patient misplaced` and `retract`"""

from typing import Annotated, Any

import typer

from adapter.cli.arguments import bed_or_device
from adapter.cli.confirmation import confirm
from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.cli.user import current_user
from adapter.core.text import counted, format_value
from adapter.service.config import Config
from adapter.service.control import ask
from adapter.service.site import load_config

AnyPlace = Annotated[str | None, typer.Argument(metavar="[BED]", help="Only this bed or device.")]


def misplaced(bed: AnyPlace = None, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the messages that were sent, or possibly sent, under the wrong patient."""
    site = load_config(config)
    messages = _listed(site, bed)
    say_json(messages) if as_json else _show_misplaced(site, messages)


def retract(
    bed: AnyPlace = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dismiss: Annotated[bool, typer.Option(help="Send nothing: the chart was corrected by hand.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Withdraw the misplaced messages from the wrong chart, and send their readings to the right one."""
    site = load_config(config)
    messages = _listed(site, bed)
    if not messages:
        say("No message is misplaced.")
        return
    _show_misplaced(site, messages)
    if not yes:
        confirm(f"{'Dismiss' if dismiss else 'Withdraw'} {counted(len(messages), 'message')}?")
    listed = [message["id"] for message in messages]
    by_hand = [name for name, destination in site.destinations.items() if not destination.can_withdraw]
    count = ask(site.state_dir, "retract", messages=listed, dismiss=dismiss, user=current_user(), by_hand=by_hand)
    say(f"{counted(count, 'message')} taken off the list." if dismiss else f"{counted(count, 'withdrawal')} queued.")
    if not dismiss and (left := [message for message in messages if message["destination"] in by_hand]):
        _show_corrections(site, left)


def _show_corrections(site: Config, messages: list[dict[str, Any]]) -> None:
    """List what must be removed by hand from the charts of destinations that cannot withdraw."""

    def row(message: dict[str, Any]) -> tuple[str, ...]:
        job = ask(site.state_dir, "show", name=str(message["job"]))
        values = job["event"] or ", ".join(f"{name} {format_value(value)}" for name, value in job["values"].items())
        return message["destination"], message["sent_as"], local(message["time_ms"], site.timezone), values

    names = " and ".join(sorted({message["destination"] for message in messages}))
    say(f"{names} cannot withdraw. Remove these by hand, then run `vitalgate patient retract --dismiss`:", "yellow")
    say_table(("DESTINATION", "CHART", "MEASURED", "VALUES"), map(row, messages))


def _listed(site: Config, place: str | None) -> list[dict[str, Any]]:
    bed, device = bed_or_device(site, place) if place else (None, None)
    finish_rebinding(site)
    messages: list[dict[str, Any]] = ask(site.state_dir, "misplaced", bed=bed, device=device)
    return messages


def finish_rebinding(site: Config) -> dict[str, Any]:
    """Wait until every record follows the history as it now stands."""
    while (result := ask(site.state_dir, "rebind"))["more"]:
        pass
    return dict(result)


def _show_misplaced(site: Config, messages: list[dict[str, Any]]) -> None:
    say_table(
        ("MESSAGE", "DESTINATION", "BED", "MEASURED", "RECEIPT", "SENT AS", "BELONGS TO"),
        (
            (
                *(m["message_id"], m["destination"], m["bed"], local(m["time_ms"], site.timezone)),
                *(m["fate"], m["sent_as"], m["belongs_to"] or "nobody"),
            )
            for m in messages
        ),
    )


def warn_of_misplaced(result: dict[str, Any]) -> None:
    if count := result["misplaced"]:
        say(f"{counted(count, 'message')} went, or may have gone, to the wrong patient.", "red")
        say("`vitalgate patient misplaced` lists them, and `vitalgate patient retract` withdraws them.")
