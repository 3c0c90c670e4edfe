"""The one retry policy: what an outcome means for its message, for its device, and for the whole destination.

An outage is retried for ever. A rejection holds up only its own order key (a device's vitals, or a bed's events) for a
bounded number of attempts. Rejections at several beds with no acceptance between them are an outage too; the
attempts then go round the order keys, so that the first message that the receiver takes ends it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt, wait_exponential, wait_random

from adapter.core.times import FOREVER, SECOND
from adapter.delivery.contract import Outcome, Verdict
from adapter.delivery.settings import Retry
from adapter.store.jobs import Job

_FIRST_WAIT_S = 0.5
_JITTER = 0.05

OrderKey = tuple[int, str]


@dataclass(slots=True)
class _Hold:
    job: int
    state: RetryCallState
    until_ms: int = 0
    outlived_acceptance: bool = False
    """The receiver has taken another message since, so it is this one that is at fault."""


class RetryPolicy:
    def __init__(self, config: Retry, sleep: Callable[[float], Awaitable[None]]) -> None:
        self._config = config
        longest_s = config.max_wait / SECOND
        self._back_off = wait_exponential(_FIRST_WAIT_S, max=longest_s * (1 - _JITTER)) + wait_random(
            0, longest_s * _JITTER
        )
        self.through_outages = AsyncRetrying(sleep=sleep, retry=retry_if_result(bool), wait=self._outage_wait)
        """Calls a function again and again for as long as it gives an Outcome."""
        self._holds: dict[OrderKey, _Hold] = {}
        self._rejected_beds: set[str] = set()

    def judge(self, outcome: Outcome) -> Outcome:
        """The sender's verdict, or the site's for this code."""
        rule = self._config.codes.get(outcome.code)
        if rule is None or outcome.verdict is Verdict.ACCEPTED:
            return outcome
        return replace(outcome, verdict=Verdict.UNAVAILABLE if rule == "outage" else Verdict.REJECTED)

    @property
    def rejects_everything(self) -> bool:
        return len(self._rejected_beds) >= self._config.outage_beds

    def accepted(self, job: Job) -> None:
        self._holds.pop((job.precedence, job.order_key), None)
        if self._rejected_beds:
            if self.rejects_everything:
                for hold in self._holds.values():
                    hold.until_ms = 0
            for hold in self._holds.values():
                hold.outlived_acceptance = True
            self._rejected_beds.clear()

    def rejected(self, job: Job, outcome: Outcome, now_ms: int) -> bool:
        """Hold the job's order key for a while; or give True if its attempts are used up."""
        key = job.precedence, job.order_key
        hold = self._holds.pop(key, None)
        if not hold or hold.job != job.id:
            hold = _Hold(job.id, RetryCallState(self.through_outages, None, (), {}))
        if not hold.outlived_acceptance:
            self._rejected_beds.add(job.bed)
        if not self.rejects_everything:
            rule = self._config.codes.get(outcome.code, self._config.attempts)
            if stop_after_attempt(rule if isinstance(rule, int) else 1)(hold.state):
                return True
            hold.until_ms = now_ms + max(round(self._back_off(hold.state) * SECOND), outcome.retry_after_ms)
            hold.state.prepare_for_next_attempt()
        self._holds[key] = hold
        return False

    def blocked(self, now_ms: int) -> list[OrderKey]:
        """The order keys that are not to be tried now."""
        return [key for key, hold in self._holds.items() if self.rejects_everything or hold.until_ms > now_ms]

    def next_due_ms(self, after_ms: int) -> int:
        return min((hold.until_ms for hold in self._holds.values() if hold.until_ms > after_ms), default=FOREVER)

    def start_next_round(self) -> bool:
        """Free the order key tried longest ago, once all have been tried in this outage. False if there is none."""
        if not self.rejects_everything or not self._holds:
            return False
        del self._holds[next(iter(self._holds))]
        return True

    def forget(self) -> None:
        """Forget all rejections, since an operator has changed the queue."""
        self._holds.clear()
        self._rejected_beds.clear()

    def _outage_wait(self, state: RetryCallState) -> float:
        retry_after_ms = state.outcome.result().retry_after_ms if state.outcome else 0
        return float(max(self._back_off(state), retry_after_ms / SECOND))
