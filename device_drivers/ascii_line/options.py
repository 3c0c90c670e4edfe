"""The options that describe a line protocol."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from adapter.driver import Duration, Section

UNIT_SUFFIX = "_unit"


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _is_a_pattern(pattern: str) -> str:
    try:
        compiled(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_is_a_pattern)]


class LineOptions(Section):
    pattern: Pattern | None = None
    columns: tuple[str, ...] = ()
    separator: str = Field(",", min_length=1)
    """A single space stands for any run of white space."""
    terminator: str | None = Field(None, min_length=1, max_length=8)
    ignore: Pattern | None = None
    units: dict[str, str] = Field(default_factory=dict)
    no_value: tuple[float | str, ...] = ()
    decimal_comma: bool = False
    spot: bool = False
    poll: str | None = Field(None, min_length=1)
    poll_interval: Annotated[Duration, Field(gt=0)] = 1000
    simulated_line: str | None = None
    """A channel that the made-up patient lacks, such as `weight`, is printed as dashes."""

    @property
    def fields(self) -> list[str]:
        return list(compiled(self.pattern).groupindex) if self.pattern else [name for name in self.columns if name]

    @property
    def channels(self) -> list[str]:
        return [name for name in self.fields if not name.endswith(UNIT_SUFFIX)]

    @model_validator(mode="after")
    def _describes_a_line(self) -> Self:
        if bool(self.pattern) == bool(self.columns):
            raise ValueError("give either pattern or columns")
        if not self.channels:
            raise ValueError('name a channel, as in (?P<weight>[0-9.]+) or columns = ["weight"]')
        if len({name.lower() for name in self.fields}) < len(self.fields):
            raise ValueError("a channel is named twice")
        with_unit = {name.removesuffix(UNIT_SUFFIX) for name in self.fields} | set(self.units)
        if strays := with_unit - set(self.channels):
            raise ValueError(f"there is a unit for {min(strays)!r}, but the line has only {', '.join(self.channels)}")
        if "poll_interval" in self.model_fields_set and not self.poll:
            raise ValueError("poll_interval needs poll")
        return self
