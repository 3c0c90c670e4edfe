"""The FHIR part of an interface specification, written from a destination's settings."""

from collections.abc import Iterator

from adapter.core.entities import Observation
from adapter.core.times import format_duration
from adapter.destinations.fhir import contents, terms
from adapter.destinations.fhir.elements import own_system
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import MEDIA_TYPE, Json
from adapter.destinations.http.answer import MAX_ANSWER_BYTES
from adapter.destinations.http.spec import describe_authentication, describe_statuses, describe_tls, notes_on_answers
from adapter.destinations.markdown import bullets, literal, sections, table

_UNASSIGNED = {
    "hold": "Held until a patient is assigned for their time",
    "drop": "Not sent",
    "send": "Sent with a `subject` that holds only the data-absent-reason extension `unknown`",
}


def describe(settings: FhirSettings, facility: str) -> str:
    resources = [*_identities(settings, facility), *_readings(settings), *_events(facility), *_strips(settings)]
    return sections(
        {
            "Transport": table(("Item", "Value"), _transport(settings)),
            "Authentication": describe_authentication(settings),
            "Resources": table(("Element", "Content"), resources),
            "Answers": _answers(settings),
        }
    )


def columns(settings: FhirSettings, observation: Observation) -> dict[str, str]:
    """One channel's row in the table of codes, as plain text by heading."""
    reading = contents.reading(observation, settings)
    [content] = contents.of_vitals([observation], settings)
    codings, amount = reading["code"]["coding"], reading.get("valueQuantity", {})
    return {
        "LOINC": ", ".join(each["code"] for each in codings if each.get("system") == terms.LOINC),
        "MDC": ", ".join(each["code"] for each in codings if each.get("system") == terms.MDC),
        "Other code": ", ".join(_named(it) for it in codings if it.get("system") not in (terms.LOINC, terms.MDC)),
        "UCUM": amount.get("code", ""),
        "Unit text": amount.get("unit", ""),
        "Category": content.category["coding"][0]["code"],
        "Profile": content.profile.name if content.profile else "",
    }


def _named(coding: Json) -> str:
    return f"{coding['code']} in {coding.get('system') or 'no system'}"


def _transport(settings: FhirSettings) -> Iterator[tuple[str, str]]:
    yield "Base URL", literal(settings.url)
    yield "Format", f"FHIR R4 (4.0.1), `{MEDIA_TYPE}`"
    yield "TLS", describe_tls(settings)
    if settings.mode == "batch":
        yield "Writing", f"`POST [base]`: a `batch` Bundle of at most {settings.max_entries} entries, one at a time"
        yield "Each entry", "A conditional create, `ifNoneExist` on the Observation's identifier"
    else:
        yield "Writing", "`POST [base]/Observation` for each Observation, one at a time"
        yield "After an unknown outcome", _repeating(settings)
    update = "A conditional update on the Observation's identifier, to the status `entered-in-error`"
    yield "Withdrawing", update if settings.can_withdraw else "None. An operator is told what to correct by hand"
    yield "Probing", "`GET [base]/metadata` at first use and after a failure; the page need not exist"
    yield "Time-out", f"{format_duration(settings.ack_timeout)} for each request"


def _repeating(settings: FhirSettings) -> str:
    if settings.searches_before_repeating:
        by = "`patient`, `code` and `date`" if settings.patient_reference == "search" else "`identifier`"
        return f"The Observation is searched for by {by}, and posted again only if it is not found"
    answers = (
        literal(each.code) + (f" at {literal(each.expression)}" if each.expression else "")
        for each in settings.duplicate_answers
    )
    return f"The Observation is posted again, and the issue {' or '.join(answers)} then counts as delivered"


def _identities(settings: FhirSettings, facility: str) -> Iterator[tuple[str, str]]:
    def identified(what: str, system: str | None, searched_type: str = "") -> str:
        search = f", and a `reference` to the one match of `GET [base]/{searched_type}?identifier=`"
        in_system = f", system {literal(system)}" if system else " with no system"
        return f"{what} as an `identifier`{in_system}{search if searched_type else ''}"

    searches = settings.patient_reference == "search"
    yield "`identifier`", f"System `{terms.OBSERVATION_IDS}`; the same on every retry"
    yield "`subject`", identified("The patient's id", settings.patient_system, "Patient" if searches else "")
    if settings.encounter != "none":
        searched_type = "Encounter" if settings.encounter == "search" else ""
        yield "`encounter`", identified("The visit number, if known,", settings.encounter_system, searched_type)
    if searches:
        wait = format_duration(settings.patient_wait)
        yield (
            "A search with no match",
            f"That patient's messages wait for {wait}, and are then parked. No Patient is created",
        )
    yield "Readings of a bed with no patient", _UNASSIGNED[settings.unassigned]
    yield "`device`", f"Its name as an identifier, system `{own_system('device', facility)}`; the bed in `display`"
    if settings.performer != "none":
        system = settings.performer_system or own_system("operator", facility)
        yield "`performer`", identified("The operator's id, if the device gives one,", system)
    if settings.default_performer:
        yield "`performer`, with no operator", literal(settings.default_performer)
    if settings.performer_function:
        yield "The performer's function", literal(settings.performer_function)


def _readings(settings: FhirSettings) -> Iterator[tuple[str, str]]:
    yield "`status`", f"`{settings.status}` for readings, `final` for events"
    yield "`effectiveDateTime`", f"The time of measurement, with the offset of {settings.timezone.key}"
    yield "`meta.security`", "None" if settings.production else "`HTEST`: this is test data"
    yield "`category`, `code`, `meta.profile`", "As in the table of codes"
    yield "`value[x]`", "`valueQuantity` for a number, `valueString` for text, `valueCodeableConcept` for a code"
    panels = "One panel for each site; a missing systolic or diastolic has a `dataAbsentReason`"
    alone = ". A pressure with a site code is an Observation of its own, unless its panel has a code"
    yield "Blood pressure", panels + (alone if settings.site_code_only else "")
    for name, code in settings.panel_codes.items():
        yield f"The site's code for the panel `{name}`", literal(_named(code.model_dump()))


def _events(facility: str) -> Iterator[tuple[str, str]]:
    yield "Events", f"One Observation for each phase, tied by an identifier in `{own_system('episode', facility)}`"
    yield "An event's `category`", f"`physiological` or `technical`, system `{terms.ALERT_TERMS}`"
    yield "An event's `code`", f"The rule in `{terms.RULES}`, after its MDC term if it has one"
    yield "An event's `component`", "The values at that moment; phase, state, priority, type and source, in MDC"


def _strips(settings: FhirSettings) -> Iterator[tuple[str, str]]:
    if settings.waveforms:
        yield "Strips", "After an event, one Observation for each waveform, with the episode's identifier"
        yield "A strip's value", "`valueSampledData` over an `effectivePeriod`; `E` is a missing sample"


def _answers(settings: FhirSettings) -> str:
    is_batch = settings.mode == "batch"
    success = (
        "A message is delivered when a `batch-response` gives every entry a 2xx status. After 413 the Bundle is halved."
        if is_batch
        else "An Observation is delivered on 201, or on a 2xx with `Location`, the resource or an error-free outcome."
    )
    notes = [success, *notes_on_answers(settings), f"An answer over {MAX_ANSWER_BYTES} bytes is an outage."]
    return f"{describe_statuses(with_entries=is_batch)}\n\n{bullets(notes)}"
