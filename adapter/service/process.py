"""The daemon as a process: signals, the journal, and systemd's watchdog."""

import asyncio
import errno
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing

from adapter.core.errors import Failure, UsageError
from adapter.core.text import counted, printable
from adapter.core.times import SECOND
from adapter.service.daemon import Daemon, running
from adapter.service.logs import ThinningHandler
from adapter.service.notify import notify, watchdog_interval_s
from adapter.service.site import Site
from adapter.service.status.model import Report
from adapter.store.database import Store
from adapter.store.folder_lock import StoreInUse

log = logging.getLogger(__name__)

STOP_WITHIN_S = 4.5
STORE_STUCK_MS = 60 * SECOND
"""A store that has not answered for this long stops the watchdog's pings, as a blocked event loop does at once."""
_STATUS_EVERY_S = 5.0
_LOCK_TIMEOUT_S = 3
_WRONG_FOLDER = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOENT, errno.ENAMETOOLONG)
"""Errors that mean a wrong `state_dir`. Starting again would not help, as it might with a full disk."""


def serve(site: Site) -> None:
    os.umask(0o077)
    handler = ThinningHandler(sys.stderr)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("adapter").setLevel(logging.INFO)
    with closing(_open_store(site)) as store:
        asyncio.run(_serve(site, store, handler))
    log.info("stopped")


async def _serve(site: Site, store: Store, handler: ThinningHandler) -> None:
    loop, stopping, reloading = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    _on_stop_signal(lambda: loop.is_closed() or loop.call_soon_threadsafe(stopping.set))
    loop.add_signal_handler(signal.SIGHUP, reloading.set)
    extending = asyncio.create_task(_extend_start(store))
    async with running(site, store) as daemon:
        extending.cancel()
        daemon.start_task("reloads", _reload_on_request(daemon, reloading))
        daemon.start_task("status line", _report_to_systemd(daemon))
        daemon.start_task("log", _end_log_windows(handler))
        if interval_s := watchdog_interval_s():
            daemon.start_task("watchdog", _ping_watchdog(daemon, interval_s))
        gc.freeze()  # what start-up made lives for good, and need not be walked at each collection
        gc.set_threshold(700, 2, 400)  # events wait for a collection, so most are small and few are of everything
        entries = counted(len(site.config.devices), "device entry", "device entries")
        log.info("started with %s and %s", entries, counted(len(site.routes), "destination"))
        notify("READY=1")
        await stopping.wait()
        notify("STOPPING=1")


async def _extend_start(store: Store) -> None:
    """Ask systemd for more time to start while the store is being upgraded or salvaged."""
    while True:
        await asyncio.sleep(_STATUS_EVERY_S)
        if store.long_task:
            notify(f"EXTEND_TIMEOUT_USEC={STORE_STUCK_MS * 1000}", f"STATUS=store: {store.long_task}")


def _on_stop_signal(stop: Callable[[], object]) -> None:
    """Call `stop` on SIGTERM or SIGINT. Unlike asyncio's handlers, this also runs while the event loop is blocked."""

    def give_up() -> None:
        log.error("stopping takes too long; what was stored is safe")
        os._exit(1)

    def handle(*_: object) -> None:
        timer = threading.Timer(STOP_WITHIN_S, give_up)
        timer.daemon = True
        timer.start()
        stop()

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)


async def _reload_on_request(daemon: Daemon, requested: asyncio.Event) -> None:
    while await requested.wait():
        requested.clear()
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        await daemon.reload()
        status = await _status_or_none(daemon)
        notify("READY=1", *([_status_line(status)] if status else []))


async def _end_log_windows(handler: ThinningHandler) -> None:
    """Have left-out lines counted in the log even if no further line comes."""
    while True:
        await asyncio.sleep(_STATUS_EVERY_S)
        handler.end_window_if_due()


async def _ping_watchdog(daemon: Daemon, interval_s: float) -> None:
    while True:
        if (
            daemon.clock.monotonic_ms() - daemon.housekeeper.store_answered_ms < STORE_STUCK_MS
            or daemon.store.long_task
        ):
            notify("WATCHDOG=1")
        await asyncio.sleep(interval_s)


async def _report_to_systemd(daemon: Daemon) -> None:
    """Keep the line in `systemctl status` current, and log each change of the store's state."""
    store_state = "ok"
    while True:
        if status := await _status_or_none(daemon):
            if status.store.state != store_state:
                store_state = status.store.state
                level = logging.INFO if store_state == "ok" else logging.WARNING
                log.log(level, "store: %s", status.store.cause or "ok")
            notify(_status_line(status))
        await asyncio.sleep(_STATUS_EVERY_S)


async def _status_or_none(daemon: Daemon) -> Report | None:
    """Get the status report, or None if that fails: a fault in it must not stop the readings."""
    try:
        return await daemon.reporter.status(is_routine=True)
    except Exception:
        log.exception("the status report cannot be made")
        return None


def _status_line(status: Report) -> str:
    live = sum(device.state == "live" for device in status.devices.values())
    queued = sum(destination.queued for destination in status.destinations.values())
    first_problem = "".join(f"; {problem}" for problem in status.problems[:1])
    return printable(f"STATUS={live} of {len(status.devices)} devices live, {queued} queued{first_problem}")


def _open_store(site: Site) -> Store:
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            return Store(site.config.state_dir)
        except StoreInUse as error:  # a command may hold it for a moment
            if time.monotonic() > deadline:
                raise Failure(str(error)) from None
            time.sleep(0.05)
        except OSError as error:
            kind = UsageError if error.errno in _WRONG_FOLDER else Failure
            raise kind(f"{site.file}: state_dir: {error.filename}: {error.strerror}") from None
