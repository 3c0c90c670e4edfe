"""Ties the FHIR settings to their encoder, sender and specification, which are imported only when used."""

from functools import partial

from adapter.delivery.contract import Encoder, Listener, Sender, Specification
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import dump, load


class FhirDestination(FhirSettings):
    def make_encoder(self, facility: str) -> Encoder:
        from adapter.destinations.fhir.encoder import FhirEncoder

        return FhirEncoder(self, facility)

    def specification(self, facility: str) -> Specification:
        from adapter.destinations.fhir import spec

        return Specification(spec.describe(self, facility), partial(spec.columns, self))

    def make_sender(self, listener: Listener) -> Sender:
        from adapter.destinations.fhir.sender import FhirSender

        return FhirSender(self)

    def readable(self, payload: bytes) -> str:
        if self.mode == "batch":
            return super().readable(payload)
        # The Bundle around them is never sent.
        return super().readable(dump([entry["resource"] for entry in load(payload)["entry"]]))
