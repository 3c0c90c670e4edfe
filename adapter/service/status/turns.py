"""Goes through a large ward a few items at a time, so that making a report or a page holds up no event."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

FEW, MANY = 10, 50
"""How many items to take at once: those that each need their readings judged, and those that are quickly done."""


async def in_turns(items: Iterable[T], at_once: int) -> AsyncIterator[T]:
    """Give the items that there are now, and let the event loop run after every `at_once` of them."""
    for number, item in enumerate(list(items), 1):
        yield item
        if number % at_once == 0:
            await asyncio.sleep(0)
