"""What each HTTP status means for a message. The senders act on this table, and `vitalgate spec` prints it."""

from dataclasses import dataclass

from adapter.delivery.contract import Verdict

_ACCEPTED, _UNAVAILABLE, _REJECTED = Verdict.ACCEPTED, Verdict.UNAVAILABLE, Verdict.REJECTED


@dataclass(frozen=True, slots=True)
class Meaning:
    of_request: Verdict
    of_entry: Verdict
    """For one entry of a batch. What shows a wrong configuration for a whole request may be about that entry alone."""
    text: str
    may_be_stored: bool = False


MEANINGS = {
    "2xx": Meaning(_ACCEPTED, _ACCEPTED, "stored", may_be_stored=True),
    "302": Meaning(_UNAVAILABLE, _UNAVAILABLE, "a redirect, perhaps to a login page; check url", may_be_stored=True),
    "303": Meaning(_UNAVAILABLE, _UNAVAILABLE, "a redirect in place of an answer; check url", may_be_stored=True),
    "3xx": Meaning(_UNAVAILABLE, _UNAVAILABLE, "a redirect, which is never followed; check url"),
    "400": Meaning(_REJECTED, _REJECTED, "the server refused the content"),
    "401": Meaning(_UNAVAILABLE, _UNAVAILABLE, "the server refused the credentials; check auth"),
    "403": Meaning(_UNAVAILABLE, _REJECTED, "this client lacks a permission"),
    "404": Meaning(_UNAVAILABLE, _REJECTED, "not found; check url"),
    "408": Meaning(_UNAVAILABLE, _UNAVAILABLE, "the server ran out of time", may_be_stored=True),
    "409": Meaning(_UNAVAILABLE, _UNAVAILABLE, "a conflict with another write", may_be_stored=True),
    "412": Meaning(_REJECTED, _REJECTED, "a condition of the write does not hold", may_be_stored=True),
    "413": Meaning(_REJECTED, _REJECTED, "too large for the server"),
    "422": Meaning(_REJECTED, _REJECTED, "the content breaks a rule of the server"),
    "429": Meaning(_UNAVAILABLE, _UNAVAILABLE, "the server asks for fewer requests"),
    "4xx": Meaning(_UNAVAILABLE, _REJECTED, "the server does not take this kind of request"),
    "5xx": Meaning(_UNAVAILABLE, _UNAVAILABLE, "the server is failing or down", may_be_stored=True),
}


def meaning_of(status: int) -> Meaning:
    return MEANINGS.get(str(status)) or MEANINGS.get(f"{status // 100}xx") or MEANINGS["5xx"]
