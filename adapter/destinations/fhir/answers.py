"""What a FHIR server's answer means for a message."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from adapter.core.times import SECOND
from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.statuses import MAX_RETRY_AFTER_MS, meaning_of

MAX_REASON_LENGTH = 2000

T = TypeVar("T")


class Failure(Exception):
    """Ends a step of an attempt with its outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.cause)
        self.outcome = outcome


def unavailable(cause: str, *, may_be_stored: bool = False) -> Failure:
    return Failure(Outcome(Verdict.UNAVAILABLE, cause, may_be_stored=may_be_stored))


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    text: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def read(self, shape: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.text, type=shape, strict=False)
        except (msgspec.DecodeError, RecursionError):
            return None

    @property
    def retry_after_ms(self) -> int:
        wanted = self.headers.get("Retry-After", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wanted):
            seconds = float(wanted)
        else:
            # A date is on the server's clock, which need not agree with ours.
            seconds = _epoch_seconds(wanted) - (_epoch_seconds(self.headers.get("Date", "")) or time.time())
        return round(min(max(seconds * SECOND, 0), MAX_RETRY_AFTER_MS))


class _Details(Struct):
    text: str = ""


class _Issue(Struct):
    code: str = ""
    details: _Details | None = None
    diagnostics: str | None = None


class _OperationOutcome(Struct):
    issue: list[_Issue]


class _Response(Struct):
    status: str | int
    outcome: Any = None


class _Entry(Struct):
    response: _Response


class _BatchResponse(Struct, rename="camel"):
    resource_type: Literal["Bundle"]
    type: Literal["batch-response"]
    entry: list[_Entry]


def judge_refusal(answer: Answer) -> Outcome:
    """The outcome of a request whose own status is not a success."""
    outcome = _judge(answer.status, _complaint(answer.read(object)) or answer.text, of_entry=False)
    return replace(outcome, answer=f"HTTP {answer.status}", retry_after_ms=answer.retry_after_ms)


def judge_batch(answer: Answer, sent_entries: int) -> Outcome:
    """A batch is answered with 200 even if every entry failed, so only the entries' statuses count."""
    if not answer.ok:
        return judge_refusal(answer)
    batch = answer.read(_BatchResponse)
    responses = [entry.response for entry in batch.entry] if batch else []
    statuses = [int(found[0]) for each in responses if (found := re.match(r"[0-9]{3}\b", str(each.status)))]
    if not len(statuses) == len(responses) == sent_entries:
        cause = f"HTTP {answer.status}, but not with a batch-response that answers every entry; check url"
        return Outcome(
            Verdict.UNAVAILABLE, cause, reason=answer.text[:MAX_REASON_LENGTH], answer=f"HTTP {answer.status}"
        )
    pairs = zip(statuses, responses, strict=True)
    outcome = combine([_judge(status, _complaint(response.outcome), of_entry=True) for status, response in pairs])
    digest = f"HTTP {answer.status}, entries {' '.join(map(str, statuses))}"
    return replace(outcome, answer=digest, retry_after_ms=answer.retry_after_ms)


def combine(parts: Sequence[Outcome]) -> Outcome:
    """An outage outranks a rejection, so that a message is only parked once all of it that can be stored is."""
    rank = (Verdict.ACCEPTED, Verdict.REJECTED, Verdict.UNAVAILABLE)
    return replace(
        max(parts, key=lambda part: rank.index(part.verdict)),
        reason="; ".join(dict.fromkeys(part.reason for part in parts if part.reason))[:MAX_REASON_LENGTH],
        answer="; ".join(part.answer for part in parts if part.answer),
        may_be_stored=any(part.may_be_stored for part in parts),
    )


def _judge(status: int, reason: str, *, of_entry: bool) -> Outcome:
    meaning = meaning_of(status)
    verdict = meaning.of_entry if of_entry else meaning.of_request
    if verdict is Verdict.ACCEPTED:
        return Outcome(verdict, code=str(status))
    cause = f"HTTP {status}{' for an entry' if of_entry else ''}: {meaning.text}"
    return Outcome(verdict, cause, str(status), reason[:MAX_REASON_LENGTH], may_be_stored=meaning.may_be_stored)


def _complaint(resource: object) -> str:
    try:
        issues = msgspec.convert(resource, _OperationOutcome).issue
    except msgspec.ValidationError:
        return ""
    texts = ((issue.code, issue.details.text if issue.details else "", issue.diagnostics) for issue in issues)
    return "; ".join(": ".join(filter(None, parts)) for parts in texts)


def _epoch_seconds(http_date: str) -> int:
    """0 for what is no date."""
    try:
        return mktime_tz(fields) if (fields := parsedate_tz(http_date)) else 0
    except (ValueError, OverflowError):
        return 0
