"""The manual covers every key, command and public name, and its links and examples work."""

import re
from importlib import import_module

import pytest
import typer

from adapter import EmitterContext
from adapter.cli.main import COMMANDS
from adapter.core import plugins
from adapter.core.settings import Section
from adapter.store.records import Body, Record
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
        command = getattr(import_module(f"adapter.cli.{name}"), name)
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


@pytest.mark.parametrize("module", ["adapter", "adapter.driver"])
def test_every_public_name_is_documented(module):
    assert set(import_module(module).__all__) - set(re.findall(r"\w+", CODE)) == set()


def test_the_examples_of_the_api_page_run():
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text()):
        exec(example, names)
    record = Record("id", "monitor", "ICU^07", 0, None, Body({"hr": 72}))
    assert names["WithoutUnit"]().run("id", EmitterContext(None, lambda ids: [record])).bed == "07"


def test_every_link_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def anchors(page):
    return [
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", page.read_text())
    ]
