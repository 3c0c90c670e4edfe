"""Single mode: posts each Observation alone, to a server that would store a repeat twice.

An Observation that may already be on the server is not simply posted again. Either it is searched for first, or, where
the site has named the server's duplicate answers, it is posted and such an answer counts as delivered.

The queue knows on disk whether any part of a message may have been stored. Which parts were stored or refused is
known only in memory; after a restart, every Observation of such a message is treated as possibly stored.
"""

from dataclasses import replace

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.answers import combine, judge_single, says_duplicate
from adapter.destinations.fhir.api import FhirApi
from adapter.destinations.fhir.duplicates import find_stored, own_identifier
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import Json
from adapter.destinations.http.answer import AttemptFailed

REMEMBERED_OBSERVATIONS = 10_000

_ALREADY_STORED = Outcome(Verdict.ACCEPTED, answer="already stored")


class SingleWriter:
    def __init__(self, settings: FhirSettings, api: FhirApi) -> None:
        self._settings, self._api = settings, api
        self._is_stored: dict[str, bool] = {}
        """By identifier, oldest first: whether the server has an Observation. One that is in doubt is not listed."""

    async def write(self, bundle: Json, is_repeat: bool) -> Outcome:
        """Write each entry in turn. A rejection of one does not keep the others back, but an outage does."""
        created = [entry["resource"] for entry in bundle["entry"] if entry["request"]["method"] == "POST"]
        if not is_repeat:
            for observation in created:
                self._remember(own_identifier(observation), False)
        elif self._settings.searches_before_repeating and (failure := await self._resolve_doubts(created)):
            return failure
        outcomes = []
        for entry in bundle["entry"]:
            is_create = entry["request"]["method"] == "POST"
            outcomes.append(await (self._create(entry["resource"]) if is_create else self._update(entry)))
            if outcomes[-1].verdict is Verdict.UNAVAILABLE:
                break
        outcome = combine(outcomes)
        if outcome.verdict is Verdict.ACCEPTED:  # if an operator sends it again, the server may have lost it
            for observation in created:
                self._is_stored.pop(own_identifier(observation), None)
        return outcome

    async def _resolve_doubts(self, observations: list[Json]) -> Outcome | None:
        """Ask the server about the Observations that are in doubt. Gives an outcome if it cannot say."""
        in_doubt = {own_identifier(each) for each in observations} - self._is_stored.keys()
        if not in_doubt:
            return None
        # Those known to be stored are searched for too, so that what is found for them is not taken for another.
        candidates = [each for each in observations if self._is_stored.get(own_identifier(each), True)]
        try:
            found = await find_stored(self._api, candidates)
        except AttemptFailed as failure:
            return failure.before_sending("Observation search").outcome
        for identifier in in_doubt:
            self._remember(identifier, identifier in found)
        return None

    async def _create(self, observation: Json) -> Outcome:
        identifier = own_identifier(observation)
        if self._is_stored.get(identifier):
            return _ALREADY_STORED
        # It is in doubt from here until the answer, and stays so if the attempt is cancelled.
        was_in_doubt = self._is_stored.pop(identifier, None) is None
        outcome = await self._post(observation, was_in_doubt)
        if outcome.verdict is Verdict.ACCEPTED:
            self._remember(identifier, True)
        elif not outcome.may_be_stored and not was_in_doubt:
            self._remember(identifier, False)
        return outcome

    async def _post(self, observation: Json, is_in_doubt: bool) -> Outcome:
        try:
            answer = await self._api.write("POST", "Observation", observation)
        except AttemptFailed as failure:
            return failure.outcome
        outcome = judge_single(answer)
        if not answer.ok and says_duplicate(answer, self._settings.duplicate_answers):
            if is_in_doubt:
                return _ALREADY_STORED
            cause = f"HTTP {answer.status}: the chart already has another entry for this code and time"
            return replace(outcome, verdict=Verdict.REJECTED, cause=cause, may_be_stored=False)
        return outcome

    async def _update(self, entry: Json) -> Outcome:
        """Send the conditional update of a withdrawal, which is safe to repeat."""
        try:
            return judge_single(await self._api.write("PUT", entry["request"]["url"], entry["resource"]))
        except AttemptFailed as failure:
            return failure.outcome

    def _remember(self, identifier: str, is_stored: bool) -> None:
        self._is_stored.pop(identifier, None)
        self._is_stored[identifier] = is_stored
        if len(self._is_stored) > REMEMBERED_OBSERVATIONS:
            del self._is_stored[next(iter(self._is_stored))]
