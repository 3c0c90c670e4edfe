"""An HTTP response, and the outcome that its status gives a message."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import msgspec

from adapter.core.times import MINUTE, SECOND
from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.http.statuses import meaning_of

MAX_ANSWER_BYTES = 2**20
MAX_REASON_LENGTH = 2000
MAX_RETRY_AFTER_MS = 5 * MINUTE
TOO_MANY_REQUESTS = "429"

T = TypeVar("T")


class AttemptFailed(Exception):
    """Ends an attempt early, and carries its outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.cause)
        self.outcome = outcome

    def before_sending(self, step: str) -> "AttemptFailed":
        """The same failure for a step that only prepares the message, so that the receiver cannot have stored it."""
        return AttemptFailed(replace(self.outcome, cause=f"{step}: {self.outcome.cause}", may_be_stored=False))


def unavailable(cause: str, *, may_be_stored: bool = False) -> AttemptFailed:
    return AttemptFailed(Outcome(Verdict.UNAVAILABLE, cause, may_be_stored=may_be_stored))


def rejected(cause: str) -> AttemptFailed:
    return AttemptFailed(Outcome(Verdict.REJECTED, cause, may_be_stored=False))


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    text: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def read(self, shape: type[T]) -> T | None:
        """The body as JSON of the given type, or None if it is anything else."""
        try:
            return msgspec.json.decode(self.text, type=shape, strict=False)
        except (msgspec.DecodeError, RecursionError):
            return None

    def outcome(self, reason: str) -> Outcome:
        """The outcome that the status alone gives. `reason` is the server's explanation of a refusal."""
        outcome = judge_status(self.status, reason)
        return replace(outcome, answer=f"HTTP {self.status}", retry_after_ms=self.retry_after_ms(outcome.code))

    def retry_after_ms(self, code: str) -> int:
        """How long the server asks us to wait, after it has answered the request or an entry with this status."""
        wanted = self.headers.get("Retry-After", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wanted):
            seconds = float(wanted)
        elif wanted:
            # A date is on the server's clock, which need not agree with ours.
            seconds = _epoch_seconds(wanted) - (_epoch_seconds(self.headers.get("Date", "")) or time.time())
        else:
            # RateLimit comes with every answer, so it asks for a wait only when the quota has run out.
            seconds = _seconds_to_new_quota(self.headers.get("RateLimit", "")) if code == TOO_MANY_REQUESTS else 0
        return round(min(max(seconds * SECOND, 0), MAX_RETRY_AFTER_MS))


def judge_status(status: int, reason: str, *, of_entry: bool = False) -> Outcome:
    meaning = meaning_of(status)
    verdict = meaning.of_entry if of_entry else meaning.of_request
    if verdict is Verdict.ACCEPTED:
        return Outcome(verdict, code=str(status))
    cause = f"HTTP {status}{' for an entry' if of_entry else ''}: {meaning.text}"
    outcome = Outcome(verdict, cause, str(status), reason[:MAX_REASON_LENGTH], may_be_stored=meaning.may_be_stored)
    return replace(outcome, login_refused=status in (401, 403))


def _seconds_to_new_quota(header: str) -> float:
    """Read `"requests";r=5999;t=60, "writes";r=0;t=42`: the time `t` of the quota with the least remainder `r`."""
    quotas = [dict(re.findall(r"; *([rt])=([0-9]+)", quota)) for quota in header.split(",")]
    known = [(float(quota.get("r", 0)), float(quota["t"])) for quota in quotas if "t" in quota]
    least = min((remainder for remainder, _ in known), default=0)
    return max((seconds for remainder, seconds in known if remainder == least), default=0)


def _epoch_seconds(http_date: str) -> int:
    """Read an HTTP date. Gives 0 for text that is not one."""
    try:
        return mktime_tz(fields) if (fields := parsedate_tz(http_date)) else 0
    except (ValueError, OverflowError):
        return 0
