"""Topic patterns such as `icu/{bed}/vitals`, and the names that are filled from them."""

import re
from collections.abc import Mapping

from adapter.links.settings import PLACEHOLDER

_SAFE_CAPTURE = re.compile(r"[^\^\x00-\x1f\x7f-\x9f\ufffd]{1,64}")


class TopicPattern:
    def __init__(self, pattern: str) -> None:
        self.filter = PLACEHOLDER.sub("+", pattern)
        levels = pattern.split("/")
        rest = levels[-1] == "#"
        expression = "/".join(_level_expression(level) for level in levels[: -1 if rest else None])
        self._expression = re.compile(expression + (("(?:/.*)?" if expression else ".*") if rest else ""), re.DOTALL)
        self.vagueness = rest, self.filter.count("+")
        """Where patterns overlap, the least vague one gets the message."""

    def match(self, topic: str) -> dict[str, str] | None:
        """The captured levels, or None if this is not one of its topics."""
        match = self._expression.fullmatch(topic)
        return match.groupdict() if match else None


def _level_expression(level: str) -> str:
    if name := PLACEHOLDER.fullmatch(level):
        return f"(?P<{name[1]}>[^/]*)"
    return "[^/]*" if level == "+" else re.escape(level)


def fill(template: str, captures: Mapping[str, str]) -> str | None:
    """None if a capture is missing, or could make one bed read as another: empty, padded, long, garbled, with `^`."""
    for name in PLACEHOLDER.findall(template):
        text = captures.get(name, "")
        if not _SAFE_CAPTURE.fullmatch(text) or text != text.strip():
            return None
    return PLACEHOLDER.sub(lambda name: captures[name[1]], template)


def could_fill(template: str, text: str) -> bool:
    """Whether some captures would turn the template into `text`."""
    literals = PLACEHOLDER.split(template)[::2]
    return bool(re.fullmatch("[^^]+".join(map(re.escape, literals)), text))
