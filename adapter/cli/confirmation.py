"""Asks an operator before a command does something that cannot be undone."""

import sys

import typer

from adapter.core.errors import Failure


def confirm(question: str) -> None:
    """Ask a question, and end the command with status 1 unless the answer is yes."""
    try:
        typer.confirm(question, abort=True)
    except typer.Abort:
        raise Failure("Nothing was done." + ("" if sys.stdin.isatty() else " In a script, give --yes.")) from None
