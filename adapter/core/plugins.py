"""Plug-ins, found by entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from adapter.core.errors import UsageError, suggest

DRIVERS = "vitalgate.drivers"
EMITTERS = "vitalgate.emitters"
FUNCTIONS = "vitalgate.functions"
CRASHES = (Exception, SystemExit)
"""What a plug-in may raise and the daemon must survive. Libraries written for scripts call `sys.exit`."""


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=group), key=lambda entry: entry.name)}


def load(group: str, name: str) -> Any:
    kind = group.removeprefix("vitalgate.").removesuffix("s")
    entries = installed(group)
    if name not in entries:
        raise UsageError(f"no {kind} named {name!r} is installed{suggest(name, entries)}")
    try:
        return entries[name].load()
    except Exception as error:
        raise UsageError(f"the {kind} {name!r} cannot be loaded: {error!r}") from error
