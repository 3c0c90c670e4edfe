"""Reads rule packs and rule files."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from adapter.core.catalogue import Catalogue
from adapter.core.errors import UsageError, suggest
from adapter.core.settings import parse_section, read_toml
from adapter.rules.rule import Rule
from adapter.rules.spec import RuleFile, RuleSpec

__all__ = ["Rule", "load_rules", "notes_on_files", "packs"]

_NAME = re.compile(r"\w[\w .-]{0,63}")
_INDEX = re.compile(r"\b(steps|all|tiers): (\d+)")
_ITEMS = {"steps": "step", "all": "part", "tiers": "tier"}
_ADDED_TO_PACKS = {"hypertension", "high-cuff-pressure", "slow-breathing", "fast-breathing", "hypercapnia"}
"""Rules that the first release's packs lacked. A site may have used these names already, and its own rule stays."""
Table = dict[str, Any]


def packs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("mappings")), "rules").glob("*.toml"))}


def load_rules(names: Sequence[str], folder: Path, catalogue: Catalogue) -> list[Rule]:
    """The rules of packs, and of files relative to `folder`. Every mistake is a line of the UsageError.

    A table with steps replaces an earlier rule of its name; one without changes only the keys that it gives.
    """
    tables: dict[str, Table] = {}
    rules: dict[str, Rule | None] = {}
    for path in (_find(name, folder) for name in names):
        mistakes = []
        for name, table in parse_section(RuleFile, read_toml(path), path).rules.items():
            if name in tables and name in _ADDED_TO_PACKS and path in packs().values():
                continue
            try:
                if name in catalogue and catalogue[name].is_score:
                    raise ValueError("a score's own events have that name; give the rule another")
                tables[name] = _complete(name, table, tables)
                spec = RuleSpec.model_validate(tables[name])
                rules[name] = Rule(name, spec, catalogue) if spec.enabled else None
            except ValueError as error:
                mistakes += [f"{path}: rule {name!r}: {cause}" for cause in _causes(error)]
        if mistakes:
            raise UsageError("\n".join(mistakes))
    return [rule for rule in rules.values() if rule]


def notes_on_files(names: Sequence[str], folder: Path) -> list[str]:
    """A line for each file that has no rule. It is no error, since a site may keep an empty file for its changes."""
    paths = (_find(name, folder) for name in names)
    return [f"{path} has no rules; each is a table [rules.NAME]" for path in paths if not read_toml(path).get("rules")]


def _find(name: str, folder: Path) -> Path:
    path = packs().get(name.lower(), folder / name)
    if not path.exists():
        raise UsageError(f"{path}: no such rule file, nor a pack; the packs are {', '.join(packs())}")
    return path


def _complete(name: str, table: Table, earlier: dict[str, Table]) -> Table:
    if not _NAME.fullmatch(name):
        raise ValueError("a name has up to 64 letters, digits, spaces, dots and dashes")
    if "steps" in table:
        return table
    if name not in earlier:
        raise ValueError(f"it has no steps, and there is no earlier rule of that name{suggest(name, earlier)}")
    base = earlier[name]
    nested = [key for key in ("limits", "bed_limits") if isinstance(table.get(key), dict)]
    return base | table | {key: base.get(key, {}) | table[key] for key in nested}


def _causes(error: ValueError) -> list[str]:
    if not isinstance(error, ValidationError):
        return [str(error)]
    causes = []
    for mistake in error.errors():
        # A list whose items are all wrong is also reported as too short.
        if mistake["type"] != "too_short" or not mistake["input"]:
            place = _INDEX.sub(_counted_from_one, ": ".join(map(str, mistake["loc"])))
            cause = "is required" if mistake["type"] == "missing" else mistake["msg"].removeprefix("Value error, ")
            causes.append(f"{place}: {cause}" if place else cause)
    return causes


def _counted_from_one(match: re.Match[str]) -> str:
    return f"{_ITEMS[match[1]]} {int(match[2]) + 1}"
