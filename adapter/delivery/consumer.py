"""One destination's consumer: it takes messages from the queue to the sender, one in flight.

It drops the messages that are ready when an event has come, a patient has moved, or an attempt has failed.
"""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from adapter.core.clock import BoxClock
from adapter.core.times import SECOND
from adapter.delivery.batches import Batches
from adapter.delivery.contract import Listener, Outcome, Sender, Verdict
from adapter.delivery.emitter import Emitter
from adapter.delivery.health import Health
from adapter.delivery.policy import RetryPolicy
from adapter.delivery.render import Renderer
from adapter.delivery.results import SETTLE_ACCEPTED_VITALS_WITHIN_S, SETTLE_WITHIN_S, UnwrittenResults
from adapter.delivery.route import Route
from adapter.delivery.unknown_patients import UnknownPatients
from adapter.store import jobs
from adapter.store.database import Store, StoreError
from adapter.store.jobs import AttemptResult, Blocked, Job, Ready
from adapter.store.outbox import Outbox
from adapter.store.schema import Precedence, Receipt
from adapter.store.states import State

log = logging.getLogger(__name__)

IDLE_CHECK_MS = 10 * SECOND
"""How often an idle consumer makes sure that the receiver is still there."""
_MAX_TEXT = 2000

OnAccepted = Callable[[str, Job], None]


class Consumer(Listener):
    def __init__(
        self,
        route: Route,
        store: Store,
        outbox: Outbox,
        clock: BoxClock,
        emitters: Sequence[Emitter],
        on_accepted: OnAccepted,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.route = route
        self._unknown_patients = UnknownPatients(route.config.retry.max_wait)
        self.health = Health(clock.monotonic_ms(), self._unknown_patients)
        self.awaited_write = 0
        """Nothing is made ready before the outbox has stored this many writes."""
        self.sender: Sender = route.config.make_sender(self)
        self._outbox, self._clock = outbox, clock
        self._on_accepted = on_accepted
        self._policy = RetryPolicy(route.config.retry, sleep)
        self._event_is_waiting = False
        self._work = asyncio.Event()
        self._results = UnwrittenResults(store, on_failure=self._work.set)
        self._batches = Batches(store, Renderer(route, emitters), self._results, clock.wall_ms, self._work.set)
        self._attempted_ms = 0
        self._next_vitals_ms = 0.0
        self._finishing = False
        self._in_flight = asyncio.Lock()

    def wake(self, for_event: bool = False) -> None:
        self._event_is_waiting |= for_event
        self._work.set()

    def interrupt(self) -> None:
        """Drop the prepared messages. Call it just before the queue or the patients change, and `wake` afterwards."""
        self._batches.drop()
        self.write_results()

    def write_results(self) -> None:
        self._results.write()

    def forget_rejections(self) -> None:
        self._policy.forget()
        self._unknown_patients.forget()

    async def run(self) -> None:
        if self.route.config.unassigned != "hold":
            self._outbox.write(jobs.release_held, self.route.name)
            self._outbox.when_stored(self.wake)
        self._work.set()
        try:
            while True:
                await self._wait_for_work()
                await self._policy.through_outages(self._attempt)
        finally:
            self.interrupt()
            try:
                await self.sender.close()
            except Exception as error:
                log.error("destination %s: closing failed with %s", self.route.name, _describe(error))

    async def finish(self, seconds: float) -> None:
        """Send no more, and wait a little for the answer to what is in flight."""
        self._finishing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._in_flight:
                pass

    def stray_answer(self) -> None:
        self.health.stray_answers += 1

    def on_standby(self, cause: str) -> None:
        if cause and not self.health.standby:
            log.warning("destination %s turns to its standby: %s", self.route.name, cause)
        elif self.health.standby and not cause:
            log.info("destination %s is back from its standby", self.route.name)
        self.health.standby = cause

    def late_rejection(self, message_id: str, outcome: Outcome) -> None:
        log.warning("destination %s: message %s was refused after it was taken", self.route.name, message_id)
        self._note_rejection(outcome)
        self.write_results()
        reason = f"refused after it was taken: {_reason(outcome)}"
        self._outbox.write(jobs.park_delivered, self.route.name, message_id, reason, outcome.answer[:_MAX_TEXT])

    async def _wait_for_work(self) -> None:
        # Not from now, since a hold may have ended meanwhile.
        due_ms = min(it.next_due_ms(self._attempted_ms) for it in (self._policy, self._unknown_patients))
        await self._wait(min(due_ms - self._clock.monotonic_ms(), IDLE_CHECK_MS))

    async def _wait(self, ms: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ms / SECOND):
                await self._work.wait()

    async def _attempt(self) -> Outcome | None:
        """Send one batch, or several of a backlog. Gives an outcome if the destination is to be left alone a while."""
        try:
            return await self._connect_and_send()
        except Exception as error:  # a fault of ours at one destination must not end the daemon
            self._work.set()
            return self._note_outage(Outcome(Verdict.UNAVAILABLE, f"delivery failed with {_describe(error)}"))

    async def _connect_and_send(self) -> Outcome | None:
        self._work.clear()
        self._attempted_ms = self._clock.monotonic_ms()
        if failure := await self.sender.connect():
            return self._note_outage(failure)
        self.health.reached = True
        async with self._in_flight:
            await self._batches.wait_for_store()
            paused = self._finishing or self._clock.pauses_delivery or self._outbox.stored < self.awaited_write
            return None if paused else await self._send_batches()

    async def _send_batches(self) -> Outcome | None:
        batches = self._batches
        try:
            await self._fetch()
            while not (batches.ready or batches.is_dropped) and self._policy.start_next_round():
                await self._fetch()
        except StoreError as error:
            return Outcome(Verdict.UNAVAILABLE, str(error))
        except Exception as error:  # the other destinations carry on
            return self._note_outage(Outcome(Verdict.UNAVAILABLE, f"its queue cannot be read ({type(error).__name__})"))
        if not batches.ready and not self._work.is_set() and not self._policy.blocked(self._clock.monotonic_ms()):
            self._note_recovery()
        try:
            while await batches.wait_for_next() and await self._may_send_next():
                if batches.may_fetch_ahead and not (self._event_is_waiting or self.route.config.max_rate):
                    batches.fetch_ahead(self._blocked())
                if failure := await self._send(batches.ready.popleft()):
                    return failure
        finally:
            batches.drop()
        return None

    async def _fetch(self) -> None:
        await self._batches.wait_for_store()
        for_event, self._event_is_waiting = self._event_is_waiting, False
        await self._batches.fetch(self._blocked(), for_event)

    def _blocked(self) -> Blocked:
        now_ms = self._clock.monotonic_ms()
        return Blocked(self._policy.blocked(now_ms), self._unknown_patients.blocked(now_ms))

    async def _may_send_next(self) -> bool:
        """Wait as long as `max_rate` asks, and say whether the first ready message is still the one to send."""
        if self._finishing:
            return False
        if self._batches.ready[0].job.precedence == Precedence.EVENTS:
            return True
        if rate := self.route.config.max_rate:
            while not self._event_is_waiting and (early_ms := self._next_vitals_ms - self._clock.monotonic_ms()) > 0:
                self._work.clear()
                await self._wait(early_ms)
                self._work.set()
            if not self._event_is_waiting:
                self._next_vitals_ms = self._clock.monotonic_ms() + SECOND / rate
        return not self._batches.is_dropped and not self._event_is_waiting

    async def _send(self, ready: Ready) -> Outcome | None:
        """Send one message and note its result. Gives an outcome if the destination has an outage."""
        job, revision, message = ready
        outcome = self._policy.judge(await self._transmit(ready))
        answered_ms = self._clock.wall_ms() if outcome.answer else None
        state, failure = State.QUEUED, None
        if outcome.verdict is Verdict.ACCEPTED:
            state = State.DELIVERED
            self._note_acceptance(ready)
        else:
            self._batches.shrink()
            self._batches.drop()
            self._work.set()
            if outcome.verdict is Verdict.UNAVAILABLE:
                failure = self._note_outage(outcome)
            elif outcome.patient_wait_ms and job.patient_id:
                state = self._wait_for_patient(job, job.patient_id, outcome)
            else:
                state, failure = self._handle_rejection(ready, outcome)
        reason = _reason(outcome) if state is State.PARKED else ""
        receipt = _receipt(message.receipt, outcome)
        result = AttemptResult(job.id, revision, receipt, state, reason, outcome.answer[:_MAX_TEXT], answered_ms)
        is_routine = state is State.DELIVERED and job.precedence == Precedence.VITALS
        self._results.add(result, SETTLE_ACCEPTED_VITALS_WITHIN_S if is_routine else SETTLE_WITHIN_S)
        return failure

    async def _transmit(self, ready: Ready) -> Outcome:
        _, revision, message = ready
        # An earlier revision may have had readings in common with this one.
        may_have_arrived = message.receipt in (Receipt.UNKNOWN, Receipt.ACCEPTED) or revision > 1
        transmit = self.sender.repeat if may_have_arrived else self.sender.send
        try:
            return await transmit(message.message_id, message.payload)
        except Exception as error:
            # As a rejection, one such message is parked and the rest go on, while a fault in all of them is an outage.
            await self.sender.close()
            return Outcome(Verdict.REJECTED, f"sending failed with {_describe(error)}")

    def _wait_for_patient(self, job: Job, patient_id: str, outcome: Outcome) -> State:
        self._note_recovery()
        now_ms = self._clock.monotonic_ms()
        self.health.last_error, self.health.last_error_ms = outcome.cause, now_ms
        if self._unknown_patients.not_found(patient_id, outcome.patient_wait_ms, now_ms):
            return State.QUEUED
        log.warning("destination %s: message %d is parked: %s", self.route.name, job.id, outcome.cause)
        self._note_rejection(outcome)
        return State.PARKED

    def _handle_rejection(self, ready: Ready, outcome: Outcome) -> tuple[State, Outcome | None]:
        self._note_rejection(outcome)
        if self._policy.rejected(ready.job, outcome, self._clock.monotonic_ms()):
            log.warning("destination %s: message %d is parked: %s", self.route.name, ready.job.id, outcome.cause)
            return State.PARKED, None
        if self._policy.rejects_everything:
            cause = f"it rejects the messages of several beds: {outcome.cause}"
            return State.QUEUED, self._note_outage(replace(outcome, cause=cause))
        self._note_recovery()
        return State.QUEUED, None

    def _note_acceptance(self, ready: Ready) -> None:
        job = ready.job
        self._policy.accepted(job)
        if job.patient_id and not job.withdraws:
            self._unknown_patients.found(job.patient_id)
        self.health.acknowledged += 1
        self.health.is_rejecting = False
        self.health.last_ack_ms = self.health.progress_ms = self._clock.monotonic_ms()
        self._note_recovery()
        if job.precedence == Precedence.VITALS and not job.withdraws:
            self._on_accepted(self.route.name, job)

    def _note_rejection(self, outcome: Outcome) -> None:
        self.health.rejections += 1
        self.health.is_rejecting = True
        self.health.last_error, self.health.last_error_ms = outcome.cause, self._clock.monotonic_ms()

    def _note_outage(self, outcome: Outcome) -> Outcome:
        if not self.health.outage:
            log.warning("destination %s is down: %s", self.route.name, outcome.cause)
        self.health.outage = self.health.last_error = outcome.cause
        self.health.outage_code, self.health.login_refused = outcome.code, outcome.login_refused
        self.health.last_error_ms = self.health.progress_ms = self._clock.monotonic_ms()
        self._batches.shrink()
        return outcome

    def _note_recovery(self) -> None:
        if self.health.outage:
            log.info("destination %s is up", self.route.name)
            self.health.outage = self.health.outage_code = ""


def _receipt(before: Receipt | None, outcome: Outcome) -> Receipt | None:
    """What is known of whether the receiver has a message, after one more attempt."""
    if outcome.verdict is Verdict.ACCEPTED or before is Receipt.ACCEPTED:
        return Receipt.ACCEPTED
    if outcome.may_be_stored or before is Receipt.UNKNOWN:
        return Receipt.UNKNOWN
    return Receipt.REFUSED if outcome.code or outcome.verdict is Verdict.REJECTED else before


def _describe(error: Exception) -> str:
    """An exception's type and place. Its text is left out, since that may quote a message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {PurePath(frame.filename).name}:{frame.lineno}"


def _reason(outcome: Outcome) -> str:
    """Our own words, and on a second line the receiver's."""
    return "\n".join(filter(None, (outcome.cause, outcome.reason)))[:_MAX_TEXT]
