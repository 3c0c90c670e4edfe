"""One line of a check's report."""

from typing import Literal, NamedTuple

Level = Literal["ok", "note", "warning", "FAILED"]


class Finding(NamedTuple):
    level: Level
    key: str
    """The place in the configuration."""
    text: str
