"""Matches topics against patterns such as `icu/{bed}/vitals`."""

import re

from adapter.links.placeholders import PLACEHOLDER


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
