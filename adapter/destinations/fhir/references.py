"""Finds the server's own Patient and Encounter for the identifiers in an Observation, and adds references to them.

Only a single, exact match is used: a reading is better held than filed under the wrong patient.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec import Struct, field

from adapter.destinations.fhir.api import FhirApi, Identifier, Reference
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import Json, identifier_query
from adapter.destinations.http.answer import AttemptFailed, rejected

CACHE_SIZE = 1024
CACHE_LIFETIME_S = 300
_LONGEST_REFERENCE = 128


class _Link(Struct):
    type: str = ""


class _Match(Struct):
    """A Patient or an Encounter."""

    id: str = ""
    identifier: list[Identifier] = []
    link: list[_Link] = []
    subject: Reference = field(default_factory=Reference)


class References:
    def __init__(self, settings: FhirSettings, api: FhirApi, clock: Callable[[], float]) -> None:
        self._settings, self._api, self._clock = settings, api, clock
        self._cache: dict[tuple[str, str], tuple[_Match, float]] = {}
        """Each match and when it expires, by resource type and query, oldest first."""

    async def add_to(self, observation: Json) -> None:
        """Set `reference` in the subject and the encounter, as far as the settings ask for a search."""
        for element in self._searched_elements(observation):
            match = await self._find(element["type"], element["identifier"])
            if element["type"] == "Encounter" and not match.subject.points_to(observation["subject"]["reference"]):
                raise rejected("the server's Encounter for this visit belongs to another patient")
            element["reference"] = f"{element['type']}/{match.id}"

    def forget(self, observation: Json) -> None:
        """Make the next attempt search again for this Observation's patient and visit."""
        for element in self._searched_elements(observation):
            self._cache.pop((element["type"], identifier_query(element["identifier"])), None)

    def _searched_elements(self, observation: Json) -> Iterator[Json]:
        if self._settings.patient_reference == "search" and observation["subject"].get("type") == "Patient":
            yield observation["subject"]
            if self._settings.encounter == "search" and "encounter" in observation:
                yield observation["encounter"]

    async def _find(self, resource_type: str, identifier: Json) -> _Match:
        key = resource_type, identifier_query(identifier)
        match, expiry = self._cache.get(key, (None, 0))
        if not match or self._clock() >= expiry:
            self._cache.pop(key, None)
            try:
                match = await self._search(resource_type, identifier)
            except AttemptFailed as failure:
                raise failure.before_sending(f"{resource_type} search") from None
            # Only what is needed later is kept, so that long answers cannot fill the memory.
            kept = _Match(match.id, subject=Reference(match.subject.reference[-_LONGEST_REFERENCE:]))
            self._cache[key] = kept, self._clock() + CACHE_LIFETIME_S
            if len(self._cache) > CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
        return match

    async def _search(self, resource_type: str, identifier: Json) -> _Match:
        matches, has_more = await self._api.search(resource_type, identifier_query(identifier), _Match)
        if not matches:
            outcome = rejected(f"the server knows no {resource_type} with this identifier").outcome
            raise AttemptFailed(replace(outcome, patient_wait_ms=self._settings.patient_wait))
        if has_more or len(matches) > 1:
            raise rejected(f"the server has several {resource_type}s for this identifier")
        match = matches[0]
        # A server may ignore a search parameter, or match it loosely, and answer with someone else.
        value, system = identifier["value"], identifier.get("system")
        if not any(each.value == value and system in (None, each.system) for each in match.identifier):
            raise rejected("the server's match does not carry this identifier")
        if any(link.type == "replaced-by" for link in match.link):
            raise rejected("the server has merged this Patient into another")
        if not re.fullmatch(r"[A-Za-z0-9.-]{1,100}", match.id):  # FHIR allows 64 characters, but some ids are longer
            raise rejected("the server's match has no valid id")
        return match
