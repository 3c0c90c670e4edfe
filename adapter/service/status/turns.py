"""Goes through a large ward a few items at a time, so that making a report or a page holds up no event."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_PAUSE_S = 0.001
"""An event needs a dozen rounds of the event loop. Without a real pause, it would wait for a turn in each."""
_SHORTEST_TURN_S, _LONGEST_TURN_S = 0.0005, 0.003
_SHARE_OF_PAUSE = 0.1
"""One caller's turn is part of another's pause, so with a large share they would lengthen each other's turns."""


async def in_turns(items: Iterable[T], clock: Callable[[], float] = time.monotonic) -> AsyncIterator[T]:
    """Give the items that there are now, with pauses for the event loop's other work.

    A turn is longer after a long pause, so that a busy loop does not starve the caller.
    """
    turn_ends_s = clock() + _SHORTEST_TURN_S
    for item in list(items):
        if (paused_s := clock()) >= turn_ends_s:
            await asyncio.sleep(_PAUSE_S)
            resumed_s = clock()
            share_s = _SHARE_OF_PAUSE * (resumed_s - paused_s)
            turn_ends_s = resumed_s + min(max(_SHORTEST_TURN_S, share_s), _LONGEST_TURN_S)
        yield item
