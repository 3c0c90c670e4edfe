"""The patients whom a receiver does not know yet. Their messages wait, and everyone else's go on."""

from dataclasses import dataclass

from adapter.core.times import FOREVER


@dataclass(slots=True)
class _Wait:
    until_ms: int
    """From then on the patient's messages are parked."""
    forget_ms: int
    next_try_ms: int = 0


class UnknownPatients:
    """The patients whom a receiver does not know yet, and whose messages wait.

    Times are on the monotonic clock. A restart begins each wait anew.
    """

    def __init__(self, retry_every_ms: int) -> None:
        self._retry_every_ms = retry_every_ms
        self._waits: dict[str, _Wait] = {}

    def not_found(self, patient_id: str, wait_ms: int, now_ms: int) -> bool:
        """Note that the receiver does not know the patient. Gives True if the message is to wait, and not be parked."""
        self._waits = {key: wait for key, wait in self._waits.items() if wait.forget_ms > now_ms}
        wait = self._waits.setdefault(patient_id, _Wait(now_ms + wait_ms, 0))
        wait.forget_ms = now_ms + wait_ms + 2 * self._retry_every_ms
        wait.next_try_ms = min(now_ms + self._retry_every_ms, wait.until_ms)
        return now_ms < wait.until_ms

    def found(self, patient_id: str) -> None:
        self._waits.pop(patient_id, None)

    def forget(self) -> None:
        self._waits.clear()

    def blocked(self, now_ms: int) -> list[str]:
        """The patients whose messages are not to be tried now."""
        return [key for key, wait in self._waits.items() if wait.next_try_ms > now_ms]

    def count(self, now_ms: int) -> int:
        """How many are waited for. One who is no longer asked about has no message left in the queue."""
        waits = self._waits.values()
        return sum(now_ms < min(wait.until_ms, wait.next_try_ms + self._retry_every_ms) for wait in waits)

    def next_due_ms(self, after_ms: int) -> int:
        return min((wait.next_try_ms for wait in self._waits.values() if wait.next_try_ms > after_ms), default=FOREVER)
