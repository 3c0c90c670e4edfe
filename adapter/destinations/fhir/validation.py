"""Checks a Bundle with the fhir.resources models, and then for the faults that those models do not notice."""

from collections.abc import Iterator
from decimal import Decimal

from pydantic import ValidationError

from adapter.destinations.fhir import terms
from adapter.destinations.fhir.elements import loinc_codes
from adapter.destinations.fhir.wire import Json, load

_STATUSES = ("preliminary", "final", "entered-in-error")


def validate_bundle(payload: bytes) -> None:
    # The package's top level is R5, and it has no R4: R4B is the nearest.
    from fhir.resources.R4B.bundle import Bundle

    try:
        Bundle.model_validate_json(payload)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
    except KeyError:
        faults = ["an entry has an unknown resourceType"]
    else:
        bundle = load(payload)
        faults = [f"{path} is empty" for path in _empty_elements(bundle, "Bundle")] or list(_bundle_faults(bundle))
    if faults:
        raise ValueError("; ".join(faults))


def _bundle_faults(bundle: Json) -> Iterator[str]:
    if bundle.get("type") != "batch" or not bundle.get("entry"):
        yield "the Bundle is not a batch with entries"
    for entry in bundle.get("entry", ()):
        resource = entry.get("resource", {})
        if resource.get("resourceType") == "Observation":
            yield from (f"{resource['code'].get('text', 'Observation')}: {fault}" for fault in _faults(resource))
        else:
            yield "an entry holds no Observation"


def _empty_elements(node: object, path: str) -> Iterator[str]:
    if node in (None, "", [], {}):
        yield path
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _empty_elements(child, f"{path}.{key}")


def _faults(observation: Json) -> Iterator[str]:
    if observation.get("status") not in _STATUSES:
        yield f"status is not one of {', '.join(_STATUSES)}"
    if not observation.get("identifier"):
        yield "without an identifier, a retry would store it twice"
    if not observation.get("category"):
        yield "it has no category"
    for part in (observation, *observation.get("component", ())):
        if _has_value(part) and "dataAbsentReason" in part:
            yield "a value and dataAbsentReason exclude each other"
        if "valueQuantity" in part and not _is_complete(part["valueQuantity"]):
            yield "a quantity needs a number, a unit and a UCUM code"
    codes = loinc_codes(observation)
    if {terms.SYSTOLIC, terms.DIASTOLIC} & set(codes):
        yield "a systolic or diastolic pressure may only be a component of a blood-pressure panel"
    for loinc, profile in terms.PROFILES.items():
        if loinc in codes or profile.url in observation.get("meta", {}).get("profile", ()):
            yield from (f"FHIR's {profile.name} profile {demand}" for demand in _unmet_demands(observation, loinc))


def _unmet_demands(observation: Json, loinc: str) -> Iterator[str]:
    if loinc_codes(observation).count(loinc) != 1:
        yield f"needs LOINC {loinc} exactly once"
    if terms.VITAL_SIGNS not in observation.get("category", ()):
        yield "needs the category vital-signs"
    yield from (f"needs {name}" for name in ("subject", "effectiveDateTime") if name not in observation)
    parts = [observation]
    if loinc == terms.BLOOD_PRESSURE:
        parts = observation.get("component", [])
        codes = [code for part in parts for code in loinc_codes(part)]
        if codes.count(terms.SYSTOLIC) != 1 or codes.count(terms.DIASTOLIC) != 1 or _has_value(observation):
            yield "needs one systolic and one diastolic component, and no value of its own"
    units = terms.PROFILES[loinc].units
    for part in parts:
        if "dataAbsentReason" not in part and (unit := part.get("valueQuantity", {}).get("code")) not in units:
            yield f"needs a value in {' or '.join(units)}" + (f", not in {unit}" if unit else "")


def _has_value(part: Json) -> bool:
    return any(name.startswith("value") for name in part)


def _is_complete(quantity: Json) -> bool:
    is_number = isinstance(quantity.get("value"), int | Decimal)
    return is_number and quantity.get("system") == terms.UCUM and quantity.keys() >= {"unit", "code"}
