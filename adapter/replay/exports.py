"""The CSV exports of other programs whose headers are known, from `mappings/exports.toml`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files


@dataclass(frozen=True, slots=True)
class Export:
    recognised_by: Sequence[str]
    channels: dict[str, Sequence[str]]
    """For each channel, or for `time`, the patterns of its headers, best first."""
    ignored: Sequence[str] = ()
    """Headers that would otherwise be read by their names."""
    day_first: bool = False
    nan_is_empty: bool = False

    def ignores(self, header: str) -> bool:
        return any(_matches(header, pattern) for pattern in self.ignored)

    def candidates(self, channel: str, headers: Sequence[str]) -> list[int]:
        """The indices of the headers that may hold the channel, best first."""
        patterns = self.channels[channel]
        return [index for pattern in patterns for index, header in enumerate(headers) if _matches(header, pattern)]


def export_with(headers: Sequence[str]) -> Export | None:
    """The export that a file with these headers comes from, if it is a known one."""
    found = (it for it in _exports() for pattern in it.recognised_by if any(_matches(h, pattern) for h in headers))
    return next(found, None)


def _matches(header: str, pattern: str) -> bool:
    without_unit = re.sub(r"\s*[(\[][^(\[]*[)\]]$", "", header)
    return fnmatchcase(without_unit.casefold(), pattern.casefold())


@cache
def _exports() -> list[Export]:
    text = files("mappings").joinpath("exports.toml").read_text(encoding="utf-8")
    return [Export(**table) for table in tomllib.loads(text).values()]
