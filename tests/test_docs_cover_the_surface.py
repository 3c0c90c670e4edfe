"""The manual covers every key, command and public name, and its links and examples work."""

import re
import tomllib
from importlib import import_module
from textwrap import dedent

import pytest
import typer
from pydantic import TypeAdapter

from adapter import EmitterContext
from adapter.cli.main import COMMANDS
from adapter.core import plugins
from adapter.core.settings import Section
from adapter.service.site import load_config
from adapter.store.records import Body, Record
from tests.support.needs import ROOT

MANUAL = "\n".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
CODE = "\n".join(re.findall(r"```.*?```|`[^`\n]+`", MANUAL, re.DOTALL))
PAGES = {
    "patients": "adt.md",
    "rules.scores": "scores.md",
    "rules": "rules.md",
    "service.web_settings": "monitoring.md",
    "destinations.hl7": "hl7.md",
    "destinations.json": "json.md",
    "destinations": "fhir.md",
}


def tables(base):
    for table in base.__subclasses__():
        if table.__module__.startswith(("adapter.", "device_drivers.")):
            yield table
            yield from tables(table)


def all_tables():
    for driver in plugins.installed(plugins.DRIVERS):
        plugins.load(plugins.DRIVERS, driver)
    return set(tables(Section))


def command_lines():
    for name in COMMANDS:
        command = getattr(import_module(f"adapter.cli.{name}"), name)
        words = typer.main.get_group(command).commands if isinstance(command, typer.Typer) else [""]
        yield from (f"{name} {word}".strip() for word in words)


def page_of(table):
    """The one page on which a table's keys are listed."""
    module = table.__module__
    drivers = {
        plugins.load(plugins.DRIVERS, name).__module__.split(".")[1]: name
        for name in plugins.installed(plugins.DRIVERS)
    }
    if module.startswith("device_drivers."):
        return f"devices/{drivers[module.split('.')[1]]}.md"
    return next((page for start, page in PAGES.items() if module.startswith(f"adapter.{start}")), "configuration.md")


def keys_in(text):
    """The keys that head a row of a table."""
    cells = re.findall(r"(?m)^\| *(`[^|]*)\|", text)
    return {word for cell in cells for code in re.findall(r"`([^`]+)`", cell) for word in re.findall(r"\w+", code)}


def undocumented_keys(read_page):
    pages = {table: page_of(table) for table in all_tables()}
    inherited = {
        table: {key for base in table.__mro__[1:] for key in getattr(base, "model_fields", ())} for table in pages
    }
    return [
        f"{page}: {key}"
        for table, page in pages.items()
        for name, field in table.model_fields.items()
        if name not in inherited[table] and (key := field.alias or name) not in keys_in(read_page(page))
    ]


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_key_has_a_row_on_its_page():
    assert undocumented_keys(read_page) == []


def test_a_key_that_is_only_mentioned_counts_as_missing():
    missing = undocumented_keys(lambda name: read_page(name).replace("| `hold_for` |", "| see `hold_for` |"))
    assert missing == ["adt.md: hold_for"]


def rows_with_defaults():
    for page in (ROOT / "docs").rglob("*.md"):
        for table in re.findall(r"(?m)^\| Key[^|]*\| Default \|.*\n(?:\|.*\n)+", page.read_text()):
            for key, default in re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\|", table):
                yield str(page.relative_to(ROOT / "docs")), key, default.strip()


def test_every_listed_key_exists_and_has_the_default_that_is_given():
    fields = {}
    for table in all_tables():
        for name, field in table.model_fields.items():
            fields.setdefault((page_of(table), field.alias or name), []).append(field)
    wrong = []
    for page, key, default in rows_with_defaults():
        literal = re.fullmatch(r'`?(true|false|\d+|"[^"]*")`?', default)
        if (page, key) not in fields:
            wrong.append(f"{page}: no key {key}")
        elif literal and not any(is_default(field, literal[1]) for field in fields[page, key]):
            wrong.append(f"{page}: {key} is not {default}")
    assert wrong == []


def is_default(field, literal):
    """A key whose default depends on others has None in its model."""
    value = TypeAdapter(field.rebuild_annotation()).validate_python(tomllib.loads(f"it = {literal}")["it"])
    return field.default is None or value == field.default


def toml_examples():
    for page in sorted((ROOT / "docs").rglob("*.md")):
        for number, text in enumerate(re.findall(r"(?s)```toml\n(.*?)```", page.read_text())):
            if tomllib.loads(dedent(text)).keys() & {"devices", "destinations", "patients"}:
                yield pytest.param(dedent(text), id=f"{page.stem}-{number}")


@pytest.mark.parametrize("text", list(toml_examples()))
def test_every_example_of_a_configuration_is_valid(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    config = load_config(tmp_path / "example.toml")
    assert config.devices or config.destinations or config.patients.model_fields_set


def test_every_file_that_the_architecture_names_is_there():
    named = re.findall(r"`([\w/]+/[\w./]*)`", read_page("architecture.md"))
    assert len(named) > 30
    places = (ROOT, ROOT / "adapter")
    assert [it for it in named if not it.startswith("build/") and not any((at / it).exists() for at in places)] == []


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
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def anchors(page):
    return [
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", page.read_text())
    ]
