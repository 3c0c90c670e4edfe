"""Batch mode: posts a message as a Bundle of conditional writes, which are safe to repeat."""

from collections import deque
from dataclasses import replace

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.answers import combine, judge_batch
from adapter.destinations.fhir.api import FhirApi
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import Json
from adapter.destinations.http.answer import AttemptFailed


class BatchWriter:
    def __init__(self, settings: FhirSettings, api: FhirApi) -> None:
        self._settings, self._api = settings, api

    async def write(self, bundle: Json, is_repeat: bool) -> Outcome:
        """Post the Bundle in parts of `max_entries`, and halve a part that the server finds too large."""
        entries, size = bundle["entry"], self._settings.max_entries
        parts = deque(entries[start : start + size] for start in range(0, len(entries), size))
        outcomes = []
        while parts:
            part = parts.popleft()
            outcome = await self._post(bundle | {"entry": part})
            if outcome.code == "413" and not outcome.may_be_stored and (half := len(part) // 2):
                parts.extendleft([part[half:], part[:half]])
                continue
            outcomes.append(outcome)
            if outcome.verdict is Verdict.UNAVAILABLE:
                break
        return combine(outcomes)

    async def _post(self, bundle: Json, may_renew: bool = True) -> Outcome:
        try:
            answer = await self._api.write("POST", "", bundle)
        except AttemptFailed as failure:
            return failure.outcome
        outcome = judge_batch(answer, len(bundle["entry"]))
        # The client repeats a request that gets 401, but it cannot see that an entry did.
        if answer.ok and outcome.code == "401" and self._settings.auth and may_renew:
            self._api.http.credentials.expire()
            again = await self._post(bundle, may_renew=False)
            return replace(again, may_be_stored=outcome.may_be_stored or again.may_be_stored)
        return outcome
