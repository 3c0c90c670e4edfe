"""`vitalgate runbook`"""

from typing import Annotated

import typer

from adapter.cli.output import say
from adapter.core.errors import UsageError, suggest
from adapter.service.status import runbooks


def runbook(
    name: Annotated[str | None, typer.Argument(help="A runbook's name, or a problem's key from `status`.")] = None,
) -> None:
    """Show what to do about a problem. Without a name, list the runbooks."""
    known = runbooks.by_anchor()
    wanted = runbooks.anchor((name or "").partition(":")[0])
    if name and wanted not in known:
        raise UsageError(f"there is no runbook {name!r}{suggest(wanted, known) or '; they are ' + ', '.join(known)}")
    for line in known[wanted].splitlines() if name else known:
        say(line)
