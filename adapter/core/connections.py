"""Decides which connection a full listener closes, so that idle ones cannot lock a sender out."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from adapter.core.times import MINUTE

LONG_SILENCE_MS = 2 * MINUTE


class Caller(Protocol):
    @property
    def valid_ms(self) -> int | None:
        """When it last sent something valid, on the monotonic clock; None if it never has."""


CallerT = TypeVar("CallerT", bound=Caller)


def makes_way(callers: Iterable[CallerT], now_ms: int, silence_ms: int = LONG_SILENCE_MS) -> CallerT | None:
    """The first caller that has never sent anything valid, else the longest silent if that is long, else None."""
    idlest = min(callers, key=lambda caller: (caller.valid_ms is not None, caller.valid_ms or 0))
    return idlest if idlest.valid_ms is None or now_ms - idlest.valid_ms > silence_ms else None
