"""Reads numbers that are written with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d\d?)?"
    )
    for mark, grouping in (".,", ",.")
}


class AmbiguousNumber(ValueError):
    """A number such as 1,234, in a file that does not show whether the mark is a decimal or a thousands mark."""


@lru_cache(4096)
def values_by_decimal_mark(cell: str) -> Mapping[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if len(text) < 40 and pattern.fullmatch(text)
    }
