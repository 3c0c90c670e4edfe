"""Bed names: `unit^room^bed`, as PV1-3 spells them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WITH_UNIVERSAL_ID = re.compile(r"[^&]*&[^&\s]+&[A-Za-z0-9]+")


def normal_bed(text: str) -> str:
    """The bed's name in normal form: its first three components, without padding or empty ones at the end."""
    return "^".join(part.strip() for part in text.split("^")[:3]).rstrip("^")


def bed_matches(bed: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern such as `ICU^07` or `ICU^*` covers the bed."""
    return any(fnmatchcase(bed, normal_bed(pattern)) for pattern in patterns)


def subcomponents(bed: str) -> tuple[tuple[str, ...], ...]:
    """Each component of the name, split if it has a universal id. Any other `&`, as in `A&E`, is part of a name."""
    return tuple(tuple(part.split("&")) if _WITH_UNIVERSAL_ID.fullmatch(part) else (part,) for part in bed.split("^"))


def without_universal_ids(bed: str) -> str:
    """`ICU&2.999.5&ISO^03` as `ICU^03`."""
    return normal_bed("^".join(parts[0] for parts in subcomponents(bed)))
