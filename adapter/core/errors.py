"""Errors that reach a person as a plain message."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A wrong command, configuration or input file. Its text names the place and the cause; the exit status is 2."""


class Failure(Exception):
    """A valid command that could not be carried out. The exit status is 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A clause naming the nearest known word, to append to a message; empty if none is near."""
    by_folded = {name.casefold(): name for name in known}
    # Swapped letters first: by likeness alone, sop2 is as near to svo2 as to spo2.
    swapped = [name for name in by_folded if sorted(name) == sorted(word.casefold())]
    nearest = get_close_matches(word.casefold(), swapped or by_folded, n=1, cutoff=0.4)
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
