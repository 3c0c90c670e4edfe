"""One attempt at a message: sign in, find the Patient, post the Bundle, and read every entry's answer."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.fhir.answers import Answer, Failure, combine, judge_batch, judge_refusal
from adapter.destinations.fhir.auth import Credentials
from adapter.destinations.fhir.patients import PatientDirectory
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.transport import Transport
from adapter.destinations.fhir.wire import MEDIA_TYPE, Json, dump, load

_READING = {"Accept": MEDIA_TYPE}
_WRITING = _READING | {"Content-Type": f"{MEDIA_TYPE}; charset=utf-8", "Prefer": "return=minimal"}
_NOT_READY = (401, 408, 429, 502, 503, 504)
"""Any other status for /metadata shows a server that is there, if perhaps without that page."""


class FhirSender:
    def __init__(self, destination: FhirSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._destination = destination
        self._transport = Transport(destination.tls.client_context(), destination.ack_timeout)
        self._credentials = Credentials(destination, self._transport, clock)
        self._patients = PatientDirectory(self._get, clock)
        self._reachable = False

    async def connect(self) -> Outcome | None:
        try:
            await self._credentials.headers()
            if not self._reachable:
                answer = await self._get("metadata", status_only=True)
                if answer.status in _NOT_READY:
                    raise Failure(judge_refusal(answer))
        except Failure as failure:
            self._reachable = False
            return replace(failure.outcome, may_be_stored=False)
        self._reachable = True
        return None

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        self._reachable = False  # So it stays if the attempt is cancelled.
        bundle = load(payload)
        try:
            await self._add_references(bundle)
        except Failure as failure:
            outcome = failure.outcome
        else:
            outcome = await self._post_in_parts(bundle)
        if outcome.verdict is Verdict.REJECTED:
            for subject in _patient_subjects(bundle):  # The server may have refused a reference that is out of date.
                self._patients.forget(subject["identifier"])
        self._reachable = outcome.verdict is not Verdict.UNAVAILABLE
        return outcome

    async def close(self) -> None:
        self._reachable = False
        await self._transport.close()

    async def _add_references(self, bundle: Json) -> None:
        if self._destination.patient_reference == "logical":
            return
        try:
            for subject in _patient_subjects(bundle):
                subject["reference"] = await self._patients.reference(subject["identifier"])
        except Failure as failure:
            # A wrong value must be withdrawn even if its Patient has since been merged or removed.
            is_withdrawal = all(entry["request"]["method"] == "PUT" for entry in bundle["entry"])
            if not (is_withdrawal and failure.outcome.verdict is Verdict.REJECTED):
                raise

    async def _post_in_parts(self, bundle: Json) -> Outcome:
        entries, size = bundle["entry"], self._destination.max_entries
        parts = deque(entries[start : start + size] for start in range(0, len(entries), size))
        outcomes = []
        while parts:
            part = parts.popleft()
            outcome = await self._post(bundle | {"entry": part})
            if outcome.code == "413" and not outcome.may_be_stored and (half := len(part) // 2):
                parts.extendleft([part[half:], part[:half]])
                continue
            outcomes.append(outcome)
            if outcome.verdict is Verdict.UNAVAILABLE:
                break
        return combine(outcomes)

    async def _post(self, bundle: Json) -> Outcome:
        outcome = await self._post_once(bundle)
        if outcome.code != "401" or not self._destination.auth:
            return outcome
        self._credentials.expire()
        again = await self._post_once(bundle)
        return replace(again, may_be_stored=outcome.may_be_stored or again.may_be_stored)

    async def _post_once(self, bundle: Json) -> Outcome:
        try:
            headers = _WRITING | await self._credentials.headers()
            answer = await self._transport.exchange(self._destination.url, headers, dump(bundle))
        except Failure as failure:
            return failure.outcome
        return judge_batch(answer, len(bundle["entry"]))

    async def _get(self, path: str, *, status_only: bool = False) -> Answer:
        async def ask() -> Answer:
            headers = _READING | await self._credentials.headers()
            return await self._transport.exchange(f"{self._destination.url}/{path}", headers, status_only=status_only)

        answer = await ask()
        if answer.status == HTTPStatus.UNAUTHORIZED and self._destination.auth:
            self._credentials.expire()
            return await ask()
        return answer


def _patient_subjects(bundle: Json) -> list[Json]:
    subjects = (entry["resource"]["subject"] for entry in bundle["entry"])
    return [subject for subject in subjects if subject.get("type") == "Patient"]
