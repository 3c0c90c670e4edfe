"""The HTTP server of the status page, and its routes."""

import asyncio
import logging
import os
from importlib.resources import files

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from msgspec import json

from adapter.core.text import printable
from adapter.core.threads import in_thread
from adapter.core.times import SECOND
from adapter.service.site import Site
from adapter.service.status.parts import DaemonParts
from adapter.service.status.reporter import Reporter
from adapter.service.web import guard, metrics, runbook_page
from adapter.service.web.bed_view import BedView
from adapter.service.web.listener import Listener
from adapter.service.web.overview import overview, ward_view
from adapter.service.web.snapshot import Snapshot

log = logging.getLogger(__name__)

RETRY_S = 1.0
_SHUTDOWN_TIMEOUT_S = 0.2
_LARGE_BYTES = 20_000
"""A larger answer is compressed on another thread."""
_CONTENT_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_http_log = logging.getLogger(f"{__name__}.http")
# A malformed request is answered with 400; a port scanner must not fill the journal too.
_http_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class WebServer:
    """Serves the page once `run` is called. Making one only reads its files, and raises UsageError if it cannot."""

    def __init__(self, site: Site, daemon: DaemonParts, reporter: Reporter) -> None:
        config = site.config.web
        assert config.listen
        self.problem = ""
        self._daemon, self._reporter, self._files = daemon, reporter, _files()
        self._looking = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._snapshot_until_ms = 0
        self._ward_views: dict[str | None, asyncio.Task[object]] = {}
        """By unit, the views that were made of the snapshot."""
        self._host, self._port = config.listen
        self._scheme = "https" if config.tls else "http"
        self._listener = Listener(config.tls.server_context() if config.tls else None, daemon.clock.monotonic_ms)
        self._guard: Middleware = guard.host_guard
        if config.password_file:
            self._guard = guard.password_guard(config.password_file.read(), daemon.clock.monotonic_ms)

    async def run(self) -> None:
        """Serve until cancelled."""
        runner = web.AppRunner(
            self._application(), logger=_http_log, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_S
        )
        await runner.setup()
        try:
            assert runner.server
            await self._listener.serve(await self._listen(runner.server))
        finally:
            await runner.cleanup()

    async def _listen(self, http: web.Server) -> asyncio.Server:
        while True:
            try:
                server = await self._listener.open(self._host, self._port, http)
            except OSError as error:
                why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                problem = f"cannot listen on {self._host}:{self._port}: {why}"
                if problem != self.problem:
                    log.warning("status page: %s", problem)
                self.problem = problem
                await asyncio.sleep(RETRY_S)
            else:
                self.problem = ""
                host = f"[{self._host}]" if ":" in self._host else self._host
                log.info("status page: %s://%s:%d/", self._scheme, host, self._port)
                return server

    def _application(self) -> web.Application:
        @web.middleware
        async def note_request(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._listener.note_request(request.protocol)
            return await handler(request)

        application = web.Application(middlewares=[self._guard, note_request])
        application.on_response_prepare.append(guard.add_security_headers)
        routes = {
            "/page.json": self._ward,
            "/bed.json": self._bed,
            "/strip.json": self._strip,
            "/metrics": self._metrics,
            "/healthz": self._health,
        }
        application.add_routes(web.get(path, handler) for path, handler in (self._files | routes).items())
        return application

    async def _look(self) -> Snapshot:
        """Take a snapshot. Viewers share one for as many milliseconds as there are devices, up to a second."""
        async with self._looking:
            if not self._snapshot or self._daemon.clock.monotonic_ms() >= self._snapshot_until_ms:
                report = await self._reporter.status()
                snapshot = Snapshot(self._daemon, self._reporter.trends, report)
                await snapshot.find_places()
                self._snapshot, self._ward_views = snapshot, {}
                self._snapshot_until_ms = self._daemon.clock.monotonic_ms() + min(len(report.devices), SECOND)
            return self._snapshot

    async def _ward(self, request: web.Request) -> web.Response:
        snapshot, unit = await self._look(), request.query.get("unit")
        if unit not in self._ward_views:
            self._ward_views[unit] = asyncio.create_task(ward_view(snapshot, unit))
        return _json(await asyncio.shield(self._ward_views[unit]))

    async def _bed(self, request: web.Request) -> web.Response:
        snapshot = await self._look()
        view = self._bed_view(snapshot, request)
        return _json(await overview(snapshot) | {"bed": view and await view.describe()})

    async def _strip(self, request: web.Request) -> web.Response:
        view, query = self._bed_view(await self._look(), request), request.query
        if view and (waves := await view.strip(query.get("rule", ""), query.get("time_ms", ""))):
            return _json(waves)
        raise web.HTTPNotFound(text="There is no such strip.\n")

    def _bed_view(self, snapshot: Snapshot, request: web.Request) -> BedView | None:
        place = snapshot.places.get(request.query.get("bed", ""))
        return BedView(snapshot, place, self._reporter.event_log, self._daemon.store) if place else None

    async def _metrics(self, request: web.Request) -> web.Response:
        body = await in_thread(metrics.render, await self._reporter.status())  # a large ward takes a while
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _health(self, request: web.Request) -> web.Response:
        report = await self._reporter.status()
        text = "".join(f"{printable(line)}\n" for line in (report.headline, *report.problems))
        return web.Response(text=text, status=200 if report.ok and report.flowing else 503)


def _json(content: object) -> web.Response:
    response = web.Response(body=json.encode(content), content_type="application/json", zlib_executor_size=_LARGE_BYTES)
    response.enable_compression()
    return response


def _files() -> dict[str, Handler]:
    """The routes whose answer never changes."""
    folder = files("adapter.service.web") / "static"
    routes = {
        f"/{file.name}": _fixed(file.read_bytes(), content_type)
        for file in folder.iterdir()
        if (content_type := _CONTENT_TYPES.get(file.name.rpartition(".")[2]))
    }
    index = (folder / "index.html").read_bytes()
    return routes | {"/": _fixed(index, "text/html"), "/runbooks": _fixed(runbook_page.render(), "text/html")}


def _fixed(body: bytes, content_type: str) -> Handler:
    async def serve(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return serve
