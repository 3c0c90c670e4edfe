"""A FHIR receiver for the demo. It keeps Observations in memory and does only what vitalgate asks of a server."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from aiohttp import web

Json = dict[str, Any]

_SEARCH_TOKEN = re.compile(r"((?:\\.|[^\\|])*)\|(.*)")


class FhirServer:
    """A small FHIR server on loopback. After `stop`, `start` brings it back on the same port with its data."""

    def __init__(self, on_stored: Callable[[Json], None] = lambda observation: None, port: int = 0) -> None:
        """`on_stored` hears of each Observation that is created or updated, but not of a repeat."""
        self.port = port
        self.repeats = 0
        self._on_stored = on_stored
        self._observations: dict[tuple[str, str], Json] = {}
        self._patients: dict[tuple[str, str], Json] = {}
        self._runner: web.AppRunner | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/fhir"

    @property
    def observations(self) -> list[Json]:
        return list(self._observations.values())

    def holds(self, system: str, value: str) -> bool:
        """Whether it has stored the Observation with this identifier."""
        return (system, value) in self._observations

    def add_patient(self, system: str, value: str) -> str:
        """Make a patient known to searches, and return the reference to them."""
        identifier = {"system": system, "value": value}
        new = {"resourceType": "Patient", "id": str(len(self._patients) + 1), "identifier": [identifier]}
        return f"Patient/{self._patients.setdefault((system, value), new)['id']}"

    async def start(self) -> None:
        app = web.Application()
        app.add_routes([web.post("/fhir", self._batch), web.get("/fhir/Patient", self._search_patients)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    async def _search_patients(self, request: web.Request) -> web.Response:
        try:
            patient = self._patients.get(_identifier_in(request.rel_url.raw_query_string))
        except ValueError as error:
            return _respond(_complaint(str(error)), 400)
        matches = {"total": 1, "entry": [{"resource": patient}]} if patient else {"total": 0}
        return _respond({"resourceType": "Bundle", "type": "searchset"} | matches)

    async def _batch(self, request: web.Request) -> web.Response:
        try:
            bundle = await request.json()
        except ValueError:
            bundle = None
        match bundle:
            case {"resourceType": "Bundle", "type": "batch", "entry": [*entries]}:
                responses = [{"response": self._answer(entry)} for entry in entries]
                return _respond({"resourceType": "Bundle", "type": "batch-response", "entry": responses})
        return _respond(_complaint("expected a batch Bundle with entries"), 400)

    def _answer(self, entry: Any) -> Json:
        try:
            match entry:
                case {"resource": {"resourceType": "Observation"}, "request": request}:
                    return {"status": self._write(entry["resource"], request)}
            raise ValueError("expected an Observation and a request")
        except ValueError as error:
            return {"status": "400 Bad Request", "outcome": _complaint(str(error))}

    def _write(self, observation: Json, request: object) -> str:
        match request:
            case {"method": "POST", "ifNoneExist": str(query)}:
                key = _identifier_in(query)
                if key in self._observations:
                    self.repeats += 1
                    return "200 OK"
            case {"method": "PUT", "url": str(url)}:
                key = _identifier_in(url.partition("?")[2])
            case _:
                raise ValueError("expected a conditional create or update")
        earlier = self._observations.get(key)
        self._observations[key] = observation | {"id": earlier["id"] if earlier else str(len(self._observations) + 1)}
        self._on_stored(self._observations[key])
        return "200 OK" if earlier else "201 Created"


def _identifier_in(query: str) -> tuple[str, str]:
    token = _SEARCH_TOKEN.fullmatch(parse_qs(query).get("identifier", [""])[0])
    if not token:
        raise ValueError("expected identifier=SYSTEM|VALUE")
    system, value = (re.sub(r"\\(.)", r"\1", part) for part in token.groups())
    return system, value


def _complaint(text: str) -> Json:
    issue = {"severity": "error", "code": "invalid", "diagnostics": text}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def _respond(resource: Json, status: int = 200) -> web.Response:
    return web.json_response(resource, status=status, content_type="application/fhir+json")
