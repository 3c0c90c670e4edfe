"""Outside text on its way to a terminal or a log."""


def printable(text: str) -> str:
    """Outside text with its control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
