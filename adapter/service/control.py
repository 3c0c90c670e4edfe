"""The control socket in `state_dir`, by which commands reach the daemon: one JSON request, one JSON answer."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import json

from adapter.core.errors import Failure, UsageError
from adapter.core.plugins import CRASHES
from adapter.service.control_socket import SOCKET, NotRunning, address_in, ask_daemon, not_allowed
from adapter.service.operations import OPERATIONS
from adapter.store.database import Store, StoreError
from adapter.store.folder_lock import StoreInUse

_STARTING_S = 10
REQUEST_WITHIN_S = 30.0

Handler = Callable[[str, dict[str, Any]], Awaitable[Any]]


@asynccontextmanager
async def serve(folder: Path, handle: Handler) -> AsyncIterator[None]:
    async def answer_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, TimeoutError, asyncio.CancelledError):
            request = await asyncio.wait_for(reader.read(), REQUEST_WITHIN_S)
            writer.write(await _answer(request, handle))
            await writer.drain()
        writer.close()

    with address_in(folder) as address:
        server = await asyncio.start_unix_server(answer_request, address)
    (folder / SOCKET).chmod(0o600)
    try:
        yield
    finally:
        server.close()
        (folder / SOCKET).unlink(missing_ok=True)


async def _answer(request: bytes, handle: Handler) -> bytes:
    """Answer one request. Whatever goes wrong becomes the answer, and so cannot end the daemon."""
    name = "the request"
    try:
        name, arguments = json.decode(request, type=tuple[str, dict[str, Any]])
        return json.encode({"result": await handle(name, arguments)})
    except UsageError as error:
        return json.encode({"usage": _encodable(str(error))})
    except CRASHES as error:
        return json.encode({"failure": _encodable(f"{name} failed: {str(error) or type(error).__name__}")})


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def ask(folder: Path, name: str, /, **arguments: Any) -> Any:
    """Have the daemon run an operation or, if it is down, run it here. The result is plain JSON data."""
    try:
        json.encode(arguments)
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object!r} is not UTF-8 text") from None
    deadline = time.monotonic() + _STARTING_S
    while True:
        with suppress(NotRunning):
            return ask_daemon(folder, name, arguments)
        try:
            return json.decode(json.encode(asyncio.run(_run_here(folder, name, arguments))))
        except StoreInUse as error:  # a daemon is starting or stopping, or another command is at work
            if time.monotonic() > deadline:
                raise Failure(f"{error}, which does not answer") from None
            time.sleep(0.05)
        except StoreError as error:
            raise Failure(f"{folder}: {error}") from None


def ask_pages(folder: Path, name: str, /, **arguments: Any) -> Iterator[Any]:
    """Run an operation of `store.period` page by page, and yield each page's result."""
    result, after = ask(folder, name, after=None, **arguments)
    yield result
    while after:
        result, after = ask(folder, name, after=after, **arguments)
        yield result


async def _run_here(folder: Path, name: str, arguments: dict[str, Any]) -> Any:
    with as_owner(folder):
        try:
            store = Store(folder)
        except PermissionError:
            raise not_allowed(folder) from None
        except OSError as error:
            raise Failure(f"{folder}: {error.strerror}") from None
        try:
            return await store.call(OPERATIONS[name], **arguments)
        finally:
            store.close()


@contextmanager
def as_owner(folder: Path) -> Iterator[None]:
    """Under sudo, act as the folder's owner, so as to leave no file that the service's user cannot open."""
    if os.geteuid() != 0 or not folder.exists():
        yield
        return
    owner, group = folder.stat(), os.getegid()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
