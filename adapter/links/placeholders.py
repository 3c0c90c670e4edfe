"""Fills `{name}` in a device's name and bed."""

import re
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)
DEVICE_PLACEHOLDER = "device"
"""The placeholder that a driver can fill, if a topic does not."""
_LONGEST = 64


def fill(template: str, captures: Mapping[str, str]) -> str | None:
    """Fill a template's placeholders.

    Gives None if a capture is missing, or could make one bed read as another: if it is empty, padded, long or garbled,
    or has `^`.
    """
    if not all(_is_safe(captures.get(name, "")) for name in PLACEHOLDER.findall(template)):
        return None
    return PLACEHOLDER.sub(lambda name: captures[name[1]], template)


def could_fill(template: str, text: str) -> bool:
    """Whether some captures would turn the template into `text`."""
    return captures_in(template, text) is not None


def captures_in(template: str, text: str) -> dict[str, str] | None:
    """The captures that would turn the template into `text`; None if none would."""
    parts = PLACEHOLDER.split(template)
    match = re.fullmatch("([^^]+)".join(map(re.escape, parts[::2])), text)
    return dict(zip(parts[1::2], match.groups(), strict=True)) if match else None


def _is_safe(text: str) -> bool:
    is_garbled = re.search(r"[\^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffd]", text)
    return 0 < len(text) <= _LONGEST and text == text.strip() and not is_garbled
