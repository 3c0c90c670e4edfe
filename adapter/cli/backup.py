"""`vitalgate backup`"""

from pathlib import Path
from typing import Annotated

import typer

from adapter.cli.data_taken import record_data_taken
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import say
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.text import printable
from adapter.service.site import load_config
from adapter.store.backup import write_backup


def backup(
    file: Annotated[Path, typer.Argument(help="A new file. It will hold patient data.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Copy the queue, the patients and the audit log into one file, which only its owner can read."""
    folder = load_config(config).state_dir
    try:
        if not folder.exists():
            raise UsageError(f"{folder} does not exist, so there is nothing to back up")
        if str(file) == "-":
            raise UsageError("a backup cannot go to standard output; name a file")
        if file.exists() or file.is_symlink():
            raise UsageError(f"{file} exists; a backup never overwrites, so name a new file")
        if not file.absolute().parent.is_dir():
            raise UsageError(f"{file}: there is no such folder")
        record_data_taken(folder, "backup", printable(str(file.absolute())))
        damage = write_backup(folder, file, wall_ms())
    except OSError as error:
        raise Failure(f"{file}: no backup was made: {error.strerror}") from None
    say(f"{file}: {file.stat().st_size / 1e6:.1f} MB. It holds patient data, and is not encrypted.")
    if damage:
        raise Failure(f"The store is damaged, and so is this backup: {damage}. `restore` saves what can be read of it.")
