"""The FHIR part of an interface specification, written from a destination's settings."""

from collections.abc import Iterable, Sequence

from adapter.core.entities import Observation
from adapter.core.times import format_duration
from adapter.delivery.contract import Verdict
from adapter.destinations.fhir import terms
from adapter.destinations.fhir.elements import chart_code, own_system, plain, quantity
from adapter.destinations.fhir.findings import profile_of
from adapter.destinations.fhir.settings import BasicAuth, BearerAuth, FhirSettings, OAuth2Auth, SmartAuth
from adapter.destinations.fhir.statuses import MAX_ANSWER_BYTES, MAX_RETRY_AFTER_MS, MEANINGS
from adapter.destinations.fhir.wire import MEDIA_TYPE

_ACTIONS = {Verdict.ACCEPTED: "delivered", Verdict.UNAVAILABLE: "outage", Verdict.REJECTED: "rejection"}
_UNASSIGNED = {
    "hold": "Held until a patient is assigned for their time",
    "drop": "Not sent",
    "send": "Sent with a `subject` that holds only the data-absent-reason extension `unknown`",
}


def describe(destination: FhirSettings, facility: str) -> str:
    """Markdown sections. They name no secret, and no file that holds one."""
    sections = {
        "Transport": _table(("Item", "Value"), _transport(destination)),
        "Authentication": _authentication(destination),
        "Resources": _table(("Element", "Content"), _resources(destination, facility)),
        "Answers": _answers(destination),
    }
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items())


def columns(destination: FhirSettings, observation: Observation) -> dict[str, str]:
    """One channel's row in the table of codes, as plain text by heading."""
    codings = chart_code(observation.channel, observation.site_code)["coding"]
    standard = (terms.LOINC, terms.MDC)
    profile, amount = profile_of(observation.channel), quantity(observation)
    return {
        "LOINC": ", ".join(each["code"] for each in codings if each["system"] == terms.LOINC),
        "MDC": ", ".join(each["code"] for each in codings if each["system"] == terms.MDC),
        "Other code": ", ".join(f"{it['code']} in {it['system']}" for it in codings if it["system"] not in standard),
        "UCUM": amount["code"],
        "Unit text": amount["unit"],
        "Profile": profile.name if profile else "",
    }


def _transport(destination: FhirSettings) -> list[tuple[str, str]]:
    tls = "None"
    if destination.url.lower().startswith("https:"):
        trust = "the site's own authority" if destination.tls.ca_file else "the system's authorities"
        tls = f"1.2 or later, verified against {trust}"
        tls += ", with a client certificate" if destination.tls.cert_file else ""
    return [
        ("Base URL", _literal(destination.url)),
        ("Format", f"FHIR R4 (4.0.1), `{MEDIA_TYPE}`"),
        ("TLS", tls),
        ("Writing", f"`POST [base]`: a `batch` Bundle of at most {destination.max_entries} entries, one at a time"),
        ("Each entry", "A conditional create, `ifNoneExist` on the Observation's identifier"),
        ("Withdrawing", "A conditional update on that identifier, to the status `entered-in-error`"),
        ("Probing", "`GET [base]/metadata` at first use and after a failure; the page need not exist"),
        ("Time-out", f"{format_duration(destination.ack_timeout)} for each request"),
    ]


def _authentication(destination: FhirSettings) -> str:
    match auth := destination.auth:
        case None:
            return "No `Authorization` header is sent."
        case BearerAuth():
            return "A fixed bearer token."
        case BasicAuth():
            return f"HTTP basic authentication as {_literal(auth.username)}."
        case OAuth2Auth():
            method = f"OAuth2 client credentials, with the secret in the token request's {auth.secret_in}"
        case SmartAuth():
            method = f"SMART Backend Services, signed (RS384 or ES384) with the key {_literal(auth.key_id)}"
    rows = [
        ("Method", method),
        ("Token endpoint", _literal(auth.token_url or "") or "From `[base]/.well-known/smart-configuration`"),
        ("Client id", _literal(auth.client_id)),
        ("Scope", _literal(auth.scope) or "None"),
    ]
    return _table(("Item", "Value"), rows)


def _resources(destination: FhirSettings, facility: str) -> list[tuple[str, str]]:
    subject = f"The patient's id as `subject.identifier`, system {_literal(destination.patient_system)}"
    if destination.patient_reference == "search":
        subject += ", and a `reference` to the one match of `GET [base]/Patient?identifier=`. No Patient is created"
    return [
        ("`identifier`", f"System `{terms.OBSERVATION_IDS}`; the same on every retry"),
        ("`status`", f"`{destination.status}` for readings, `final` for events"),
        ("`subject`", subject),
        ("Readings of a bed with no patient", _UNASSIGNED[destination.unassigned]),
        ("`effectiveDateTime`", f"The time of measurement, with the offset of {destination.timezone.key}"),
        ("`device`", f"Its name as an identifier, system `{own_system('device', facility)}`; the bed in `display`"),
        ("`meta.security`", "None" if destination.production else "`HTEST`: this is test data"),
        ("Vital signs", "Category `vital-signs`, and the R4 profile in `meta.profile`"),
        ("Blood pressure", "One panel for each site; a missing systolic or diastolic has a `dataAbsentReason`"),
        ("Events", f"One Observation for each phase, tied by an identifier in `{own_system('episode', facility)}`"),
        ("An event's `category`", f"`physiological` or `technical`, system `{terms.ALERT_TERMS}`"),
        ("An event's `code`", f"The rule in `{terms.RULES}`, after its MDC term if it has one"),
        ("An event's `component`", "The values at that moment; phase, state, priority, type and source, in MDC"),
    ]


def _answers(destination: FhirSettings) -> str:
    rows = [(code, it.text, _ACTIONS[it.of_request], _ACTIONS[it.of_entry]) for code, it in MEANINGS.items()]
    notes = [
        "A message is delivered when a `batch-response` gives every entry a 2xx status.",
        f"An outage is retried without limit. A rejection is parked after {destination.retry.attempts} attempts.",
        "After 401 the credentials are renewed and the request is repeated once. After 413 the Bundle is halved.",
        f"`Retry-After` is honoured up to {format_duration(MAX_RETRY_AFTER_MS)}.",
        f"A time-out, a lost connection or an answer over {MAX_ANSWER_BYTES} bytes is an outage.",
        *(f"For {_literal(code)} this site's policy is `{rule}`." for code, rule in destination.retry.codes.items()),
    ]
    table = _table(("HTTP status", "Meaning", "Of the request", "Of an entry"), rows)
    return table + "\n\n" + "\n".join(f"- {note}" for note in notes)


def _literal(text: str) -> str:
    """A setting as a code span that it cannot break out of."""
    text = plain(text)
    fence = "`" * (text.count("`") + 1)
    return text and (f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
