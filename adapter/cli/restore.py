"""`vitalgate restore`"""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import local, say
from adapter.cli.user import current_user
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.text import counted
from adapter.service.control import as_owner
from adapter.service.site import load_config
from adapter.store import backup
from adapter.store.database import StoreError
from adapter.store.folder_lock import StoreInUse


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `vitalgate backup` wrote.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Bring a backup onto a new box, before its daemon starts. Every bed is then in doubt until it is confirmed."""
    site = load_config(config)
    try:
        source = file.open("rb")  # before giving up root's rights
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    try:
        with source, as_owner(site.state_dir):
            restored = asyncio.run(backup.restore(site.state_dir, source, current_user(), wall_ms()))
    except StoreInUse as error:
        raise Failure(f"{error}; stop the daemon first") from None
    except (StoreError, OSError) as error:
        raise Failure(f"{site.state_dir}: nothing was restored: {error}") from None
    made = local(restored.backup_ms, site.timezone)
    say(f"Restored the backup of {made}, with {counted(restored.waiting, 'waiting message')}.")
    if restored.salvage:
        say(f"The backup was damaged: {restored.salvage}.", "red")
    if restored.beds_in_doubt:
        beds = counted(len(restored.beds_in_doubt), "bed is", "beds are")
        say(f"{beds} in doubt since then, until confirmed; `vitalgate patient list` shows them.", "yellow")
