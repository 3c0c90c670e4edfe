"""The runbooks. They are installed with the package, so that they can be read where there is no network."""

from importlib.resources import files


def text() -> str:
    """All runbooks as Markdown. The file is a link to docs/runbooks.md."""
    return (files("adapter.service.status") / "runbooks.md").read_text(encoding="utf-8")


def anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")


def by_anchor() -> dict[str, str]:
    """Each runbook, with its heading."""
    return {anchor(section.partition("\n")[0]): section.strip() for section in text().split("\n## ")[1:]}
