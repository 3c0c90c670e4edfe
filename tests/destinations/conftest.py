import inspect
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from aiohttp import web

from adapter.destinations.fhir.sender import FhirSender
from tests.support.fhir_samples import destination


@dataclass
class Peer:
    """An HTTP server that gives the answers in `script` in turn, and after those accepts every Bundle."""

    url: str = ""
    script: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def answer(self, body=None, status=200, headers=None):
        self.script.append(lambda request: web.json_response(body, status=status, headers=headers))

    def answer_entries(self, *statuses, headers=None):
        self.answer(batch_response(statuses), headers=headers)

    async def handle(self, request):
        body = await request.read()
        self.requests.append(
            SimpleNamespace(path=request.path, query=request.query, headers=request.headers, body=body)
        )
        if self.script:
            response = self.script.pop(0)(request)
            return await response if inspect.iscoroutine(response) else response
        if request.method == "GET":
            return web.Response(status=404)
        return web.json_response(batch_response(["201 Created" for _ in json.loads(body)["entry"]]))


def batch_response(statuses):
    entries = [{"response": status if isinstance(status, dict) else {"status": status}} for status in statuses]
    return {"resourceType": "Bundle", "type": "batch-response", "entry": entries}


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start_peer(cleanup):
    async def start(tls=None):
        peer = Peer()
        runner = web.ServerRunner(web.Server(peer.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        peer.url = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/r4"
        return peer

    return start


@pytest.fixture
async def peer(start_peer):
    return await start_peer()


@pytest.fixture
def clock():
    return SimpleNamespace(seconds=0)


@pytest.fixture
def sender_to(cleanup, clock):
    def make(server, patient_reference="logical", **settings):
        configured = destination(server.url, patient_reference=patient_reference, **settings)
        sender = FhirSender(configured, lambda: clock.seconds)
        cleanup.push_async_callback(sender.close)
        return sender

    return make
