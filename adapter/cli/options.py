"""What the commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("/etc/vitalgate/vitalgate.toml")
CONFIG_VARIABLE = "VITALGATE_CONFIG"

ConfigFile = Annotated[Path, typer.Option("--config", "-c", envvar=CONFIG_VARIABLE, help="The configuration file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
