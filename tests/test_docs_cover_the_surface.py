"""Every configuration key and every command is in the manual."""

import re
from importlib import import_module

import typer

from adapter import plugins
from adapter.cli import COMMANDS
from adapter.config.fields import Section
from adapter.config.site import load_site  # noqa: F401  it brings in every table of a site
from tests.support.needs import ROOT

MANUAL = "\n".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
CODE = "\n".join(re.findall(r"```.*?```|`[^`\n]+`", MANUAL, re.DOTALL))


def tables(base):
    for table in base.__subclasses__():
        if table.__module__.startswith(("adapter.", "device_drivers.")):
            yield table
            yield from tables(table)


def command_lines():
    for name in COMMANDS:
        command = getattr(import_module(f"adapter.commands.{name}"), name)
        words = typer.main.get_group(command).commands if isinstance(command, typer.Typer) else [""]
        yield from (f"{name} {word}".strip() for word in words)


def test_every_key_is_documented():
    for driver in plugins.installed(plugins.DRIVERS):
        plugins.load(plugins.DRIVERS, driver)
    keys = {field.alias or name for table in tables(Section) for name, field in table.model_fields.items()}
    assert {"state_dir", "baud", "ack_mode", "steps"} <= keys
    assert keys - set(re.findall(r"\w+", CODE)) == set()


def test_every_command_is_documented():
    lines = list(command_lines())
    assert "patient assign" in lines
    assert [line for line in lines if f"vitalgate {line}" not in CODE] == []
