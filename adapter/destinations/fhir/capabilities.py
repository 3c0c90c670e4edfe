"""Compares a server's CapabilityStatement with what a destination's settings need, for `check --connect`."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from adapter.delivery.contract import Shortcoming
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.http.answer import Answer

_USE_SINGLE = 'try mode = "single"'


class _Interaction(Struct):
    code: str = ""


class _SearchParameter(Struct):
    name: str = ""


class _Resource(Struct, rename="camel"):
    type: str = ""
    interaction: list[_Interaction] = []
    conditional_create: bool = False
    conditional_update: bool = False
    search_param: list[_SearchParameter] = []

    def missing_parameters(self, *names: str) -> list[str]:
        return [name for name in names if _SearchParameter(name) not in self.search_param]


class _Rest(Struct):
    mode: str = ""
    interaction: list[_Interaction] = []
    resource: list[_Resource] = []

    def of_type(self, resource_type: str) -> _Resource:
        return next((each for each in self.resource if each.type == resource_type), _Resource())


class _CapabilityStatement(Struct, rename="camel"):
    resource_type: Literal["CapabilityStatement", "Conformance"]
    fhir_version: str = ""
    rest: list[_Rest] = []


def shortcomings(metadata: Answer, settings: FhirSettings) -> Iterator[Shortcoming]:
    statement = metadata.read(_CapabilityStatement) if metadata.ok else None
    if not statement:
        text = f"metadata gave no CapabilityStatement (HTTP {metadata.status}), so what the server supports is unknown"
        yield Shortcoming(f"{text}; check that url is the base URL", prevents_delivery=False)
        return
    if statement.fhir_version and not statement.fhir_version.startswith("4."):
        yield Shortcoming("the server's FHIR version is not R4; use its R4 base URL")
    server = next((each for each in statement.rest if each.mode == "server"), _Rest())
    yield from _for_writing(server, settings)
    yield from _for_searching(server, settings)


def _for_writing(server: _Rest, settings: FhirSettings) -> Iterator[Shortcoming]:
    observation = server.of_type("Observation")
    if _Interaction("create") not in observation.interaction:
        yield Shortcoming("the server does not declare that it creates Observations; send it HL7 v2 instead")
        return
    if settings.mode == "batch" and _Interaction("batch") not in server.interaction:
        if _Interaction("transaction") in server.interaction:
            text = f"the server declares transaction but not batch; if it refuses batches, {_USE_SINGLE}"
            yield Shortcoming(text, prevents_delivery=False)
        else:
            yield Shortcoming(f"the server does not declare batch; {_USE_SINGLE}")
    if settings.mode == "batch" and not observation.conditional_create:
        text = "the server does not declare conditional create, without which a retry is stored twice"
        yield Shortcoming(f"{text}; {_USE_SINGLE}")
    if settings.can_withdraw and not observation.conditional_update:
        text = "the server does not declare conditional update, which a withdrawal needs; set withdraw = false"
        yield Shortcoming(text, prevents_delivery=False)


def _for_searching(server: _Rest, settings: FhirSettings) -> Iterator[Shortcoming]:
    needs = []
    if settings.patient_reference == "search":
        needs.append(("Patient", ["identifier"], 'try patient_reference = "logical"'))
    if settings.encounter == "search":
        needs.append(("Encounter", ["identifier"], 'try encounter = "logical"'))
    if settings.searches_before_repeating:
        names = ["patient", "code", "date"] if settings.patient_reference == "search" else ["identifier"]
        needs.append(("Observation", names, "that is needed before a repeat, unless duplicate_answers is set"))
    # A statement that lists no parameter for any resource does not show that the server lacks one.
    lists_parameters = any(each.search_param for each in server.resource)
    for resource_type, names, advice in needs:
        if missing := server.of_type(resource_type).missing_parameters(*names):
            text = f"the server declares no {resource_type} search by {' or '.join(missing)}; {advice}"
            yield Shortcoming(text, prevents_delivery=lists_parameters)
