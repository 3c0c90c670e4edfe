"""`vitalgate init`"""

import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import say
from adapter.core.errors import UsageError


def init(
    file: Annotated[Path | None, typer.Argument(help="Where to write it, in place of --config.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Write a commented configuration to start from. It never overwrites a file."""
    path = file or config
    starter = files("adapter.cli").joinpath("starter.toml").read_text(encoding="utf-8")
    try:
        path = path / DEFAULT_CONFIG.name if path.is_dir() else path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as new:
            new.write(starter.replace("@STATE_DIR@", state_dir_for(path.absolute())))
    except OSError as error:
        raise UsageError(f"{error.filename or path}: {error.strerror}; nothing was written") from None
    say(f"Wrote {path}. Edit it, then run: vitalgate check --connect -c {shlex.quote(str(path))}")


def state_dir_for(file: Path) -> str:
    """The folder that systemd gives the unit that reads this file. For any other file, one beside it."""
    name = re.sub(r"[^\w.-]", "-", file.stem)
    if file.parent == DEFAULT_CONFIG.parent:
        return "/var/lib/vitalgate" if file == DEFAULT_CONFIG else f"/var/lib/vitalgate-{name}"
    return f"{name}-state"
