"""The parts of an interface specification that describe TLS, authentication and HTTP answers."""

from adapter.core.times import format_duration
from adapter.delivery.contract import Verdict
from adapter.destinations.http.answer import MAX_RETRY_AFTER_MS
from adapter.destinations.http.settings import BasicAuth, BearerAuth, HttpSettings, OAuth2Auth, SmartAuth
from adapter.destinations.http.statuses import MEANINGS
from adapter.destinations.markdown import literal, table

_ACTIONS = {Verdict.ACCEPTED: "delivered", Verdict.UNAVAILABLE: "outage", Verdict.REJECTED: "rejection"}


def describe_tls(settings: HttpSettings) -> str:
    if not settings.uses_tls:
        return "None"
    trust = "the site's own authority" if settings.tls.ca_file else "the system's authorities"
    return f"1.2 or later, verified against {trust}" + (", with a client certificate" if settings.tls.cert_file else "")


def describe_authentication(settings: HttpSettings) -> str:
    """The method of signing in. It names no secret, and no file that holds one."""
    match auth := settings.auth:
        case None:
            return "No `Authorization` header is sent."
        case BearerAuth():
            return "A fixed bearer token."
        case BasicAuth():
            return f"HTTP basic authentication as {literal(auth.username)}."
        case OAuth2Auth():
            method = f"OAuth2 client credentials, with the secret in the token request's {auth.secret_in}"
        case SmartAuth():
            method = f"SMART Backend Services, signed (RS384 or ES384) with the key {literal(auth.key_id)}"
    rows = [
        ("Method", method),
        ("Token endpoint", literal(auth.token_url or "") or "From `[base]/.well-known/smart-configuration`"),
        ("Client id", literal(auth.client_id)),
        ("Scope", literal(settings.scope) or "None"),
    ]
    return table(("Item", "Value"), rows)


def describe_statuses(*, with_entries: bool = False) -> str:
    """The table of statuses; `with_entries` adds a column for the entries of a batch."""
    headings = ("HTTP status", "Meaning", "Of the request", "Of an entry")
    rows = [(code, it.text, _ACTIONS[it.of_request], _ACTIONS[it.of_entry]) for code, it in MEANINGS.items()]
    width = len(headings) if with_entries else -1
    return table(headings[:width], (row[:width] for row in rows))


def notes_on_answers(settings: HttpSettings) -> list[str]:
    return [
        f"An outage is retried without limit. A rejection is parked after {settings.retry.attempts} attempts.",
        "After 401 the credentials are renewed and the request is repeated once.",
        f"`Retry-After`, or `RateLimit` with a 429, is honoured up to {format_duration(MAX_RETRY_AFTER_MS)}.",
        "A time-out or a lost connection is an outage.",
        *(f"For {literal(code)} this site's policy is `{rule}`." for code, rule in settings.retry.codes.items()),
    ]
