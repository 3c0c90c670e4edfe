"""The hospital's side: an HL7 engine and a FHIR server, and which messages each of them holds."""

from collections.abc import Callable
from typing import Self

from adapter.destinations.fhir.wire import Json, load
from adapter.simulation.engine import Engine, Received
from adapter.simulation.fhir_server import FhirServer

ENGINE, EHR = "engine", "ehr"
"""The names of the two destinations."""


class Hospital:
    def __init__(self, on_message: Callable[[Received], None], on_observation: Callable[[Json], None]) -> None:
        self.engine = Engine(self._receive)
        self.ehr = FhirServer(on_observation)
        self._on_message = on_message
        self._message_ids: set[str] = set()

    async def __aenter__(self) -> Self:
        await self.engine.start()
        await self.ehr.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.engine.stop()
        await self.ehr.stop()

    def holds(self, destination: str, message_id: str, payload: bytes) -> bool:
        """Whether the receiver has the message. A FHIR server keeps no Bundles, so it must have every Observation."""
        if destination == ENGINE:
            return message_id in self._message_ids
        return all(self.ehr.holds(**entry["resource"]["identifier"][0]) for entry in load(payload)["entry"])

    def _receive(self, message: Received) -> None:
        if message.accepted:
            self._message_ids.add(message.message_id)
            self._on_message(message)
