"""Numbers as devices and bridges spell them."""

import math
import re

_NUMBER = re.compile(r"[-+]? *(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]? *[1-9]\d{0,2},\d{3}")
_LONGEST = 40

AMBIGUOUS = "a comma before three digits needs the option decimal_comma"


def is_ambiguous(raw: object) -> bool:
    return isinstance(raw, str) and bool(_MAYBE_THOUSANDS.fullmatch(raw.strip()))


def number_in(raw: object, decimal_comma: bool = False) -> float | None:
    """The finite number that `raw` is or spells. `36,8` is one; `1,234` is one only with `decimal_comma`."""
    if isinstance(raw, str):
        text = raw.strip()
        if len(text) > _LONGEST or not _NUMBER.fullmatch(text) or (is_ambiguous(text) and not decimal_comma):
            return None
        raw = float(text.replace(",", ".").replace(" ", ""))
    return raw if isinstance(raw, float) and math.isfinite(raw) else None
