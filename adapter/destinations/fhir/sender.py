"""One attempt at a message: sign in, find the Patient and Encounter, and write the Observations."""

import time
from collections.abc import Callable
from dataclasses import replace

from adapter.delivery.contract import Outcome, Sender, Shortcoming, Verdict
from adapter.destinations.fhir.answers import judge_refusal
from adapter.destinations.fhir.api import FhirApi
from adapter.destinations.fhir.batch import BatchWriter
from adapter.destinations.fhir.capabilities import shortcomings
from adapter.destinations.fhir.references import References
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.single import SingleWriter
from adapter.destinations.fhir.wire import Json, load
from adapter.destinations.http.answer import AttemptFailed

_NOT_READY = (401, 408, 429, 502, 503, 504)
"""The statuses for /metadata that keep messages waiting. Any other shows a server that works."""


class FhirSender(Sender):
    def __init__(self, settings: FhirSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings = settings
        self._api = FhirApi(settings, clock)
        self._references = References(settings, self._api, clock)
        self._writer = (
            BatchWriter(settings, self._api) if settings.mode == "batch" else SingleWriter(settings, self._api)
        )
        self._reachable = False

    async def connect(self) -> Outcome | None:
        try:
            await self._api.http.credentials.headers()
            if not self._reachable:
                answer = await self._api.metadata(status_only=True)
                if answer.status in _NOT_READY:
                    raise AttemptFailed(judge_refusal(answer))
        except AttemptFailed as failure:
            self._reachable = False
            return replace(failure.outcome, may_be_stored=False)
        self._reachable = True
        return None

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        return await self._attempt(load(payload), is_repeat=False)

    async def repeat(self, message_id: str, payload: bytes) -> Outcome:
        return await self._attempt(load(payload), is_repeat=True)

    async def shortcomings(self) -> list[Shortcoming]:
        try:
            return list(shortcomings(await self._api.metadata(), self._settings))
        except AttemptFailed as failure:
            return [Shortcoming(f"metadata cannot be read: {failure.outcome.cause}", prevents_delivery=False)]

    async def close(self) -> None:
        self._reachable = False
        await self._api.http.close()

    async def _attempt(self, bundle: Json, is_repeat: bool) -> Outcome:
        self._reachable = False  # It stays so if the attempt is cancelled.
        outcome = await self._add_references(bundle) or await self._writer.write(bundle, is_repeat)
        if outcome.verdict is Verdict.REJECTED:
            for entry in bundle["entry"]:  # The server may have refused a reference that is out of date.
                self._references.forget(entry["resource"])
        self._reachable = outcome.verdict is not Verdict.UNAVAILABLE
        return outcome

    async def _add_references(self, bundle: Json) -> Outcome | None:
        """Add the references to Patient and Encounter. Gives an outcome if one that is needed is not found."""
        try:
            for entry in bundle["entry"]:
                await self._references.add_to(entry["resource"])
        except AttemptFailed as failure:
            # A wrong value must be withdrawn even if its Patient has since been merged or removed.
            is_withdrawal = all(entry["request"]["method"] == "PUT" for entry in bundle["entry"])
            if not (is_withdrawal and failure.outcome.verdict is Verdict.REJECTED):
                return failure.outcome
        return None
