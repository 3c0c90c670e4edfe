"""One line of a check's report."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "warning", "FAILED"]
    key: str
    """The place in the configuration."""
    text: str
