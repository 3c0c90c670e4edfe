"""What a JSON value stands for: a number, a text, or no value."""

import re

from adapter.driver import Value
from device_drivers.toolbox.numbers import is_ambiguous, number_in

_NO_VALUE = re.compile(r"[\W_]*(?:nan|inf|infinity|null)?", re.IGNORECASE)


def value_in(raw: object, decimal_comma: bool = False) -> Value | None:
    """The number that `raw` is or spells, or else its text. The daemon counts a text where a number belongs."""
    if (number := number_in(raw, decimal_comma)) is not None:
        return float(number)
    if isinstance(raw, bool):
        return str(raw).lower()
    if isinstance(raw, str) and not is_ambiguous(raw) and not _NO_VALUE.fullmatch(raw.strip()):
        return raw.strip()
    return None


def loses_spelling(raw: object, value: Value | None) -> bool:
    """Whether a string was read as a number that would be written differently, as `"007"` or `"1.50"` would."""
    return isinstance(raw, str) and isinstance(value, float) and raw != f"{value:.15g}"


def spelling(raw: object) -> str:
    """A flag or marker in one spelling, so that `1`, `1.0` and `"1"` match, and so do `true` and `"True"`."""
    number = number_in(float(raw) if type(raw) is int else raw)
    return str(raw).strip().lower() if number is None else str(number + 0.0)
