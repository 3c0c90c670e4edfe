"""Reads a FHIR server's answers to writes, and gives the outcome that each means for a message."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Literal

import msgspec
from msgspec import Struct

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.settings import DuplicateAnswer
from adapter.destinations.http.answer import MAX_REASON_LENGTH, Answer, judge_status


class _Coding(Struct):
    code: str = ""


class _Details(Struct):
    text: str = ""
    coding: list[_Coding] = []


class _Issue(Struct):
    severity: str = ""
    code: str = ""
    details: _Details | None = None
    diagnostics: str | None = None
    expression: list[str] = []

    @property
    def codes(self) -> list[str]:
        """FHIR's kind of issue, and then the server's own error numbers."""
        return [self.code, *(each.code for each in (self.details.coding if self.details else ()))]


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


class _Resource(Struct, rename="camel"):
    resource_type: Literal["Observation"]


def judge_refusal(answer: Answer) -> Outcome:
    """The outcome of a request whose status is not a success."""
    return answer.outcome(_explanation(answer.read(object)) or answer.text)


def judge_single(answer: Answer) -> Outcome:
    """The outcome of writing one Observation. A login page has the status 200 too, so that alone is no success."""
    if not answer.ok:
        return judge_refusal(answer)
    # Not ETag, which a web server puts on any page.
    if answer.status == HTTPStatus.CREATED or "Location" in answer.headers or answer.read(_Resource) is not None:
        return answer.outcome("")
    if issues := _issues(answer.read(object)):
        if all(issue.severity in ("information", "warning") for issue in issues):
            return answer.outcome("")
        cause = f"HTTP {answer.status}, but with an error in its OperationOutcome"
        return Outcome(Verdict.REJECTED, cause, reason=_explanation(answer.read(object))[:MAX_REASON_LENGTH])
    return _unexpected(answer, "a sign that the Observation was stored")


def judge_batch(answer: Answer, sent_entries: int) -> Outcome:
    """The outcome of a batch. It is answered with 200 even if every entry failed, so the entries' statuses decide."""
    if not answer.ok:
        return judge_refusal(answer)
    batch = answer.read(_BatchResponse)
    responses = [entry.response for entry in batch.entry] if batch else []
    statuses = [int(found[0]) for each in responses if (found := re.match(r"[0-9]{3}\b", str(each.status)))]
    if not len(statuses) == len(responses) == sent_entries:
        return _unexpected(answer, "a batch-response that answers every entry")
    pairs = zip(statuses, responses, strict=True)
    outcome = combine([judge_status(status, _explanation(each.outcome), of_entry=True) for status, each in pairs])
    digest = f"HTTP {answer.status}, entries {' '.join(map(str, statuses))}"
    return replace(outcome, answer=digest, retry_after_ms=answer.retry_after_ms(outcome.code))


def says_duplicate(answer: Answer, known: Iterable[DuplicateAnswer]) -> bool:
    """Whether the answer has an issue that the site has named as its server's way to refuse a duplicate."""
    issues = _issues(answer.read(object))
    return any(
        each.code in issue.codes and each.expression in (None, *issue.expression) for each in known for issue in issues
    )


def combine(parts: Sequence[Outcome]) -> Outcome:
    """The outcome of a message, from those of its parts.

    An outage outranks a rejection, so that a message is parked only after every acceptable part is stored.
    """
    rank = (Verdict.ACCEPTED, Verdict.REJECTED, Verdict.UNAVAILABLE)
    return replace(
        max(parts, key=lambda part: rank.index(part.verdict)),
        reason="; ".join(dict.fromkeys(part.reason for part in parts if part.reason))[:MAX_REASON_LENGTH],
        answer="; ".join(part.answer for part in parts if part.answer),
        may_be_stored=any(part.may_be_stored for part in parts),
    )


def _unexpected(answer: Answer, expected: str) -> Outcome:
    cause = f"HTTP {answer.status}, but not with {expected}; check url"
    return Outcome(Verdict.UNAVAILABLE, cause, reason=answer.text[:MAX_REASON_LENGTH], answer=f"HTTP {answer.status}")


def _issues(resource: object) -> list[_Issue]:
    try:
        return msgspec.convert(resource, _OperationOutcome).issue
    except msgspec.ValidationError:
        return []


def _explanation(resource: object) -> str:
    """The text of an OperationOutcome; empty for anything else."""
    texts = (
        (*issue.codes, issue.details.text if issue.details else "", issue.diagnostics, *issue.expression)
        for issue in _issues(resource)
    )
    return "; ".join(": ".join(filter(None, parts)) for parts in texts)
