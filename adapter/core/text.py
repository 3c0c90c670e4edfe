"""Formats text for a terminal or a log."""


def printable(text: str) -> str:
    """Outside text with its control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, as in `2 messages`. Give `plural` if it is not the noun and an s."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def format_value(value: float | str, decimals: int = 6) -> str:
    """A channel's value for people: text as it is, and a number without needless zeros."""
    return value if isinstance(value, str) else f"{round(value, decimals):.10g}"
