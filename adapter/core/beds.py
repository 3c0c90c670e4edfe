"""Bed names: `unit^room^bed`, as PV1-3 spells them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def normal_bed(text: str) -> str:
    """The bed's name in normal form: its first three components, without padding or empty ones at the end."""
    return "^".join(part.strip() for part in text.split("^")[:3]).rstrip("^")


def bed_matches(bed: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern such as `ICU^07` or `ICU^*` covers the bed."""
    return any(fnmatchcase(bed, normal_bed(pattern)) for pattern in patterns)


def without_universal_ids(bed: str) -> str:
    """`ICU&2.999.5&ISO^03` as `ICU^03`. A single `&`, as in `A&E`, is part of a name."""
    return normal_bed("^".join(part.split("&")[0] if part.count("&") == 2 else part for part in bed.split("^")))
