"""Searches a server for Observations that an earlier attempt may have stored.

Many EHRs drop an Observation's identifier, so one is recognised by its patient, code, time and values.
"""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct, field

from adapter.destinations.fhir.api import FhirApi, Identifier, Reference
from adapter.destinations.fhir.terms import OBSERVATION_IDS
from adapter.destinations.fhir.wire import Json, dump, identifier_query, search_token
from adapter.destinations.http.answer import rejected

_ONE_SECOND = timedelta(seconds=1)


class _Coding(Struct, frozen=True):
    system: str = ""
    code: str = ""


class _Concept(Struct):
    coding: frozenset[_Coding] = frozenset()


class _Quantity(Struct):
    value: float | None = None


class _Valued(Struct, rename="camel"):
    value_quantity: _Quantity | None = None
    value_string: str | None = None
    value_codeable_concept: _Concept | None = None

    @property
    def values(self) -> set[float | str]:
        number = self.value_quantity.value if self.value_quantity else None
        codes = [each.code for each in self.value_codeable_concept.coding] if self.value_codeable_concept else []
        return {value for value in (number, self.value_string, *codes) if value is not None}


class _Observation(_Valued):
    id: str = ""
    identifier: list[Identifier] = []
    status: str = ""
    code: _Concept = field(default_factory=_Concept)
    subject: Reference = field(default_factory=Reference)
    effective_date_time: datetime | None = None
    component: list[_Valued] = []

    @property
    def own_identifier(self) -> str:
        return next((each.value for each in self.identifier if each.system == OBSERVATION_IDS), "")

    @property
    def all_values(self) -> set[float | str]:
        return self.values.union(*(part.values for part in self.component))

    @property
    def second(self) -> datetime | None:
        """Its time without the milliseconds, which a server need not keep."""
        return self.effective_date_time.replace(microsecond=0) if self.effective_date_time else None


def own_identifier(observation: Json) -> str:
    return str(observation["identifier"][0]["value"])


async def find_stored(api: FhirApi, observations: list[Json]) -> set[str]:
    """The identifiers of those Observations that the server has. Raises AttemptFailed if it cannot say."""
    pairs: list[tuple[int, str, str]] = []
    for observation in observations:
        ours = msgspec.json.decode(dump(observation), type=_Observation)
        found, has_more = await api.search("Observation", _query(ours), _Observation)
        matches = [theirs for theirs in found if _is_same(ours, theirs)]
        if has_more and not matches:
            raise rejected("the server gives more than a page of matches, so the reading may already be stored")
        for theirs in matches:
            shared_codes = len(ours.code.coding & theirs.code.coding)
            pairs.append((shared_codes, ours.own_identifier, theirs.id))
    # An ECG rate and a pulse can have a code and their value in common. Each stored Observation therefore stands for
    # only one of ours: the one with which it shares the most codes.
    stored: dict[str, str] = {}
    for _, identifier, server_id in sorted(pairs, key=lambda pair: -pair[0]):
        if identifier not in stored and server_id not in stored.values():
            stored[identifier] = server_id
    return set(stored)


def _query(ours: _Observation) -> str:
    """Search by patient, code and second; or by identifier, if the subject is not one of the server's Patients."""
    if not ours.subject.reference or not ours.second:
        return identifier_query({"system": OBSERVATION_IDS, "value": ours.own_identifier})
    start = ours.second.astimezone(UTC)
    parameters = [
        ("patient", ours.subject.reference.removeprefix("Patient/")),
        ("code", ",".join(sorted(search_token(each.system, each.code) for each in ours.code.coding))),
        ("date", f"ge{start:%FT%TZ}"),
        ("date", f"lt{start + _ONE_SECOND:%FT%TZ}"),
    ]
    return urlencode(parameters, quote_via=quote)


def _is_same(ours: _Observation, theirs: _Observation) -> bool:
    """Whether a match is our Observation. All is compared again, since a server may ignore a search parameter."""
    if theirs.own_identifier or not ours.subject.reference:
        return theirs.own_identifier == ours.own_identifier
    # A server may leave out a component, such as the mean pressure, or add its own code to a coded value.
    fewer, more = sorted((ours.all_values, theirs.all_values), key=len)
    return (
        theirs.status != "entered-in-error"
        and theirs.subject.points_to(ours.subject.reference)
        and theirs.second == ours.second
        and any(_is_same_code(one, other) for one in ours.code.coding for other in theirs.code.coding)
        and bool(fewer)
        and fewer <= more
    )


def _is_same_code(ours: _Coding, theirs: _Coding) -> bool:
    return ours.code == theirs.code and ours.system in ("", theirs.system)
