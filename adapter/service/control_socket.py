"""Sends a running daemon one request. It imports little, so that a command that needs no more starts quickly."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from adapter.core.errors import Failure, UsageError

DEFAULT_STATE_DIR = Path("/var/lib/vitalgate")
SOCKET = "control.sock"
_LONGEST_ADDRESS = 100


class NotRunning(Exception):
    """No daemon listens on the control socket."""


def ask_daemon(folder: Path, name: str, arguments: dict[str, Any], seconds: float | None = None) -> Any:
    """Send the daemon one request. Raises NotRunning, or TimeoutError if it is there and does not answer."""
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(seconds)
        try:
            with address_in(folder) as address:
                daemon.connect(address)
            daemon.sendall(json.encode([name, arguments]))
            daemon.shutdown(socket.SHUT_WR)
            answer = json.decode(daemon.makefile("rb").read())
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise NotRunning from None
        except PermissionError:
            raise not_allowed(folder) from None
        except (ConnectionError, BlockingIOError, DecodeError):
            raise Failure("the daemon did not answer; look whether the command took effect") from None
    if "result" not in answer:
        raise UsageError(answer["usage"]) if "usage" in answer else Failure(answer["failure"])
    return answer["result"]


@contextmanager
def address_in(folder: Path) -> Iterator[str]:
    if len(bytes(folder / SOCKET)) <= _LONGEST_ADDRESS:
        yield str(folder / SOCKET)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)


def not_allowed(folder: Path) -> UsageError:
    return UsageError(f"{folder}: permission denied; run this with sudo, or as the service's user")
