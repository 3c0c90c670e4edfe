"""What the commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("/etc/vitalgate/vitalgate.toml")

ConfigFile = Annotated[Path, typer.Option("--config", "-c", envvar="VITALGATE_CONFIG", help="The configuration file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
