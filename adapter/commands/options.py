"""What the commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("/etc/vitalgate/vitalgate.toml")

ConfigFile = Annotated[Path, typer.Option("--config", "-c", envvar="VITALGATE_CONFIG", help="The configuration file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def printable(text: str) -> str:
    """Outside text with its control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
