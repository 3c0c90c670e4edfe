"""Runs blocking calls from the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[..., T], *args: object) -> T:
    """Like `asyncio.to_thread`, but a call that hangs (a name look-up, say) neither fills a pool nor delays exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        except SystemExit:  # from a plug-in; it would leave the caller waiting, or end the event loop
            future.set_exception(RuntimeError("it called sys.exit"))

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(future)
