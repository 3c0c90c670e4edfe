"""A device described on the command line, for the commissioning commands."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from adapter.core.errors import UsageError
from adapter.core.settings import parse_section
from adapter.links.settings import Device

DriverOptions = Annotated[
    list[str] | None, typer.Option("--option", "-o", metavar="KEY=VALUE", help="One of the driver's options.")
]
Topic = Annotated[str | None, typer.Option(help="The topic, for an mqtt:// URL.")]
Baud = Annotated[int | None, typer.Option(help="Default: the driver's.")]
Bits = Annotated[int | None, typer.Option(help="7 or 8.")]
Parity = Annotated[str | None, typer.Option(help="none, even or odd.")]
StopBits = Annotated[int | None, typer.Option(help="1 or 2.")]


def device_from(driver: str, url: str, options: Sequence[str] | None, **settings: object) -> Device:
    """Make a device's settings from command-line options. Those that are None keep their defaults."""
    try:
        parsed = tomllib.loads("\n".join(map(_as_toml, options or ())))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"--option: each key is a plain name, given once: {error}") from None
    given = {key: value for key, value in settings.items() if value is not None}
    table = {"driver": driver, "url": url, "bed": "BENCH", "options": parsed, **given}
    return parse_section(Device, table, Path("command line"))


def _as_toml(option: str) -> str:
    """Turn `KEY=VALUE` into a line of TOML, quoting the value if it is bare text."""
    key, equals, value = option.partition("=")
    if not equals:
        raise UsageError(f"--option {option!r}: write it as KEY=VALUE")
    try:
        tomllib.loads(f"value = {value}")
    except tomllib.TOMLDecodeError:
        value = json.dumps(value, ensure_ascii=False)
    return f"{key} = {value}"
