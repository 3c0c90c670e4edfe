"""`vitalgate acknowledge`"""

from typing import Annotated

import typer

from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import say
from adapter.cli.user import current_user
from adapter.core.errors import Failure, UsageError
from adapter.core.text import printable
from adapter.core.times import DAY, SECOND, format_duration, parse_duration
from adapter.service.control_socket import NotRunning, ask_daemon
from adapter.service.site import load_config

LONGEST_MS = 30 * DAY
LONGEST_REASON = 200


def acknowledge(
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="A problem's key, as `status` shows it.")],
    duration: Annotated[str, typer.Option("--for", help="How long, such as 30m, 4h or 2d; at most 30d.")] = "",
    reason: Annotated[str, typer.Option(help="Why. The status page shows it, so name no patient.")] = "",
    cancel: Annotated[bool, typer.Option("--cancel", help="Take the acknowledgement back.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Quiet a known problem for a time. It stays listed, and needs attention again if it changes."""
    reason = " ".join(reason.split())
    if bool(duration) == cancel or not (reason or cancel):
        raise UsageError('give --for and --reason, as in --for 4h --reason "engine upgrade"; or give --cancel')
    if len(reason) > LONGEST_REASON:
        raise UsageError(f"--reason: at most {LONGEST_REASON} characters")
    for_ms = 0 if cancel else _parse_for(duration)
    request = {
        "keys": list(map(printable, keys)),
        "user": current_user(),
        "reason": printable(reason),
        "for_ms": for_ms,
    }
    try:
        texts = ask_daemon(load_config(config).state_dir, "acknowledge", request)
    except NotRunning:
        raise Failure("the daemon is not running, and only a running one takes acknowledgements") from None
    for text in texts:
        say(f"No longer acknowledged: {text}" if cancel else f"Acknowledged for {format_duration(for_ms)}: {text}")


def _parse_for(text: str) -> int:
    try:
        for_ms = parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--for: {error}") from None
    if not SECOND <= for_ms <= LONGEST_MS:
        raise UsageError(f"--for: give from 1s to {LONGEST_MS // DAY}d, not {text}")
    return for_ms
