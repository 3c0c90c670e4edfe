"""Markdown for the sections that a format adds to `vitalgate spec`."""

from collections.abc import Iterable, Mapping, Sequence

from adapter.core.text import printable


def sections(texts: Mapping[str, str]) -> str:
    """Each text under its title, as a second-level heading."""
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in texts.items())


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells are already Markdown."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def literal(text: str) -> str:
    """A setting as a code span that its own backticks cannot end."""
    text = printable(text)
    fence = "`" * (text.count("`") + 1)
    return text and (f"{fence} {text} {fence}" if "`" in text else f"`{text}`")
