"""Text on its way to a terminal or a log."""


def printable(text: str) -> str:
    """Outside text with its control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 message`, `2 messages`. Give `plural` where more changes than a last s."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
