"""From a patient's identifier to the server's own Patient: exactly one, or none at all."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.answers import Answer, Failure, judge_refusal, unavailable
from adapter.destinations.fhir.wire import Json, search_by

CACHE_SIZE = 1024
CACHE_LIFETIME_S = 300


class _Identifier(Struct):
    system: str = ""
    value: str = ""


class _Link(Struct):
    """A Patient's link has a `type`, a Bundle's a `relation`."""

    type: str = ""
    relation: str = ""


class _Resource(Struct, rename="camel"):
    resource_type: str
    id: str = ""
    identifier: list[_Identifier] = []
    link: list[_Link] = []


class _Entry(Struct):
    resource: _Resource


class _SearchSet(Struct):
    type: Literal["searchset"]
    total: int | None = None
    link: list[_Link] = []
    entry: list[_Entry] = []


class PatientDirectory:
    def __init__(self, get: Callable[[str], Awaitable[Answer]], clock: Callable[[], float]) -> None:
        self._get = get
        self._clock = clock
        self._found: dict[str, tuple[str, float]] = {}
        """By query: the reference and its expiry, oldest first."""

    async def reference(self, identifier: Json) -> str:
        query = search_by(identifier)
        reference, expiry = self._found.get(query, ("", 0))
        if not reference or self._clock() >= expiry:
            self.forget(identifier)
            try:
                reference = _only_match(await self._get(f"Patient?{query}"), _Identifier(**identifier))
            except Failure as failure:
                cause = f"Patient search: {failure.outcome.cause}"
                raise Failure(replace(failure.outcome, cause=cause, may_be_stored=False)) from None
            self._found[query] = reference, self._clock() + CACHE_LIFETIME_S
            if len(self._found) > CACHE_SIZE:
                del self._found[next(iter(self._found))]
        return reference

    def forget(self, identifier: Json) -> None:
        self._found.pop(search_by(identifier), None)


def _only_match(answer: Answer, identifier: _Identifier) -> str:
    if not answer.ok:
        raise Failure(judge_refusal(answer))
    if not (found := answer.read(_SearchSet)):
        raise unavailable("the answer is not a search result; check url")
    patients = [entry.resource for entry in found.entry if entry.resource.resource_type == "Patient"]
    if not patients:
        raise _rejected("the server knows no Patient with this identifier")
    has_more = any(link.relation == "next" for link in found.link) if found.total is None else found.total > 1
    if has_more or len(patients) > 1:
        raise _rejected("the server has several Patients for this identifier")
    patient = patients[0]
    # A server may ignore a search parameter, or match it loosely, and answer with someone else.
    if identifier not in patient.identifier:
        raise _rejected("the server's match does not carry this identifier")
    if any(link.type == "replaced-by" for link in patient.link):
        raise _rejected("the server has merged this Patient into another")
    if not re.fullmatch(r"[A-Za-z0-9.-]+", patient.id):
        raise _rejected("the server's match has no valid id")
    return f"Patient/{patient.id}"


def _rejected(cause: str) -> Failure:
    return Failure(Outcome(Verdict.REJECTED, cause))
