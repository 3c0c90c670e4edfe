"""Numbers as devices and bridges spell them."""

import math
import re

_NUMBER = re.compile(r"[-+]? *(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]? *[1-9]\d{0,2},\d{3}")
_LONGEST = 40


def number_in(raw: object) -> float | None:
    """The finite number that `raw` is or spells. `36,8` is one; `1,234` could be either of two, and so is none."""
    if isinstance(raw, str):
        text = raw.strip()
        if len(text) > _LONGEST or not _NUMBER.fullmatch(text) or _MAYBE_THOUSANDS.fullmatch(text):
            return None
        raw = float(text.replace(",", ".").replace(" ", ""))
    return raw if isinstance(raw, float) and math.isfinite(raw) else None
