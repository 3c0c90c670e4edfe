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
from adapter.service.site import Site
from adapter.service.status.parts import DaemonParts
from adapter.service.status.reporter import Reporter
from adapter.service.status.trends import SLOT_MS
from adapter.service.web import guard, metrics
from adapter.service.web.listener import Listener
from adapter.service.web.tiles import tiles

log = logging.getLogger(__name__)

RETRY_S = 1.0
_SHUTDOWN_TIMEOUT_S = 0.2
_STATIC = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/layout.js": ("layout.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}

_http_log = logging.getLogger(f"{__name__}.http")
# A malformed request is answered with 400; a port scanner must not fill the journal too.
_http_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class WebServer:
    """Serves the page once `run` is called. Making one only reads its secrets, and raises UsageError if it cannot."""

    def __init__(self, site: Site, daemon: DaemonParts, reporter: Reporter) -> None:
        config = site.config.web
        assert config.listen
        self.problem = ""
        self.trends = reporter.trends
        self._site, self._clock, self._status = site, daemon.clock, reporter.status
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
        routes = {"/page.json": self._page, "/metrics": self._metrics, "/healthz": self._health}
        application.add_routes(web.get(path, handler) for path, handler in routes.items())
        application.add_routes(web.get(path, _static(*file)) for path, file in _STATIC.items())
        return application

    async def _page(self, request: web.Request) -> web.Response:
        report = await self._status()
        page = {
            "facility": self._site.config.facility,
            "slot_ms": SLOT_MS,
            "beds": await tiles(report.devices, self.trends, self._site.catalogue, self._clock),
            "now_ms": self._clock.wall_ms(),
            "status": report,
        }
        return web.Response(body=json.encode(page), content_type="application/json")

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=metrics.render(await self._status()), headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _health(self, request: web.Request) -> web.Response:
        report = await self._status()
        text = "".join(f"{printable(line)}\n" for line in (report.headline, *report.problems))
        return web.Response(text=text, status=200 if report.ok and report.flowing else 503)


def _static(name: str, content_type: str) -> Handler:
    body = (files("adapter.service.web") / "static" / name).read_bytes()

    async def serve(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return serve
