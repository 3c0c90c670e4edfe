"""systemd's notification protocol."""

import os
import socket
from contextlib import suppress


def notify(*lines: str) -> None:
    """Send these lines to systemd, if it started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            abstract = "\0" + address[1:] if address.startswith("@") else address
            manager.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, abstract)


def watchdog_interval_s() -> float | None:
    """How often to ping systemd's watchdog, or None if there is none."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 4e6 if microseconds.isdecimal() and int(microseconds) else None
