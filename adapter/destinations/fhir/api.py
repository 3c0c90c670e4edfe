"""The requests that vitalgate makes of a FHIR server."""

from collections.abc import Callable
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from adapter.destinations.fhir.answers import judge_refusal
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import MEDIA_TYPE, Json, dump
from adapter.destinations.http.answer import Answer, AttemptFailed, rejected, unavailable
from adapter.destinations.http.client import HttpClient

MAX_METADATA_BYTES = 16 * 2**20
"""A CapabilityStatement lists every search parameter of every resource, so it is far longer than other answers."""

_READING = {"Accept": MEDIA_TYPE}
_WRITING = _READING | {"Content-Type": f"{MEDIA_TYPE}; charset=utf-8", "Prefer": "return=minimal"}

T = TypeVar("T")


class Identifier(Struct):
    system: str = ""
    value: str = ""


class Reference(Struct):
    reference: str = ""

    def points_to(self, relative: str) -> bool:
        """Whether it is `relative`, such as `Patient/7`, or an absolute URL that ends in it."""
        return self.reference == relative or self.reference.endswith(f"/{relative}")


class _Link(Struct):
    relation: str = ""


class _Entry(Struct):
    resource: Json


class _SearchSet(Struct):
    type: Literal["searchset"]
    total: int | None = None
    link: list[_Link] = []
    entry: list[_Entry] = []


class FhirApi:
    """The requests that vitalgate makes of a FHIR server.

    Each method raises AttemptFailed if the server gives no usable answer.
    """

    def __init__(self, settings: FhirSettings, clock: Callable[[], float]) -> None:
        self._base_url = settings.url
        self.http = HttpClient(settings, clock)

    async def metadata(self, *, status_only: bool = False) -> Answer:
        url, max_bytes = f"{self._base_url}/metadata", 0 if status_only else MAX_METADATA_BYTES
        return await self.http.request("GET", url, _READING, max_bytes=max_bytes, truncate=True)

    async def write(self, method: str, path: str, resource: Json) -> Answer:
        url = f"{self._base_url}/{path}" if path else self._base_url
        return await self.http.request(method, url, _WRITING, dump(resource))

    async def search(self, resource_type: str, query: str, shape: type[T]) -> tuple[list[T], bool]:
        """The first page of matches, each read as `shape`, and whether the server has more."""
        answer = await self.http.request("GET", f"{self._base_url}/{resource_type}?{query}", _READING)
        if not answer.ok:
            raise AttemptFailed(judge_refusal(answer))
        if not (found := answer.read(_SearchSet)):
            raise unavailable("the answer is not a search result; check url")
        resources = [entry.resource for entry in found.entry if entry.resource.get("resourceType") == resource_type]
        try:
            matches = msgspec.convert(resources, list[shape], strict=False)  # type: ignore[valid-type]
        except msgspec.ValidationError:
            raise rejected(f"the server's match is not a valid {resource_type}") from None
        if found.total is None:
            return matches, any(link.relation == "next" for link in found.link)
        return matches, found.total > len(matches)
