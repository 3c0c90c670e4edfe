"""Carries HL7 messages over MLLP, one in flight, and ties each acknowledgement to its own message."""

import asyncio
import ssl
from collections import OrderedDict
from dataclasses import dataclass, replace

from adapter.core.times import SECOND, format_duration
from adapter.delivery.contract import Listener, Outcome, Sender, Verdict
from adapter.destinations.connect_errors import peer_name, why_no_connection
from adapter.destinations.hl7.ack import Ack
from adapter.destinations.hl7.connection import AnswerTooLongError, Connection
from adapter.destinations.hl7.settings import ACK_LIMIT, Hl7Settings

CUSTODY_LIMIT = 10_000
"""So many messages that were settled by CA are remembered, in case an application ACK follows."""


@dataclass(slots=True)
class _Flight:
    message_id: str
    outcome: asyncio.Future[Outcome]
    deadline_s: float = 0
    """On the event loop's clock."""
    in_custody: bool = False
    hung_up: bool = False


class MllpSender(Sender):
    def __init__(self, destination: Hl7Settings, address: tuple[str, int], listener: Listener) -> None:
        self._destination = destination
        self._listener = listener
        self._tls = destination.tls.client_context() if destination.is_encrypted else None
        self._address, self._peer = address, peer_name(address)
        self._connection = Connection(self._on_frame, self._on_end)
        self._flight: _Flight | None = None
        self._timer: asyncio.TimerHandle | None = None
        """One timer serves many messages: when it runs out, it is set again for the one that is then in flight."""
        self._in_custody: OrderedDict[str, None] = OrderedDict()

    async def connect(self) -> Outcome | None:
        if self._connection.is_open:
            return None
        self._connection = connection = Connection(self._on_frame, self._on_end)
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._destination.connect_timeout / SECOND):
                await loop.create_connection(lambda: connection, *self._address, ssl=self._tls)
        except OSError as error:
            return Outcome(Verdict.UNAVAILABLE, self._why_no_connection(error), may_be_stored=False)
        return None

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        is_reused = self._connection.is_open and self._connection.has_answered
        flight = await self._attempt(message_id, payload)
        if is_reused and flight.hung_up and not flight.in_custody:
            # A receiver that closes idle links, or after each ACK, may do so just as we write. That is no outage.
            flight = await self._attempt(message_id, payload)
            return replace(flight.outcome.result(), may_be_stored=True)
        return flight.outcome.result()

    async def close(self) -> None:
        self._give_up(f"the connection to {self._peer} was closed on this side")
        await asyncio.sleep(0)  # the socket itself is closed on the loop's next turn

    async def _attempt(self, message_id: str, payload: bytes) -> _Flight:
        loop = asyncio.get_running_loop()
        flight = _Flight(message_id, loop.create_future())
        failure = await self.connect()
        if failure or not self._connection.is_open:
            cause = f"{self._peer} closed the connection at once"
            flight.outcome.set_result(failure or Outcome(Verdict.UNAVAILABLE, cause, may_be_stored=False))
            return flight
        self._flight = flight
        self._connection.write(payload)
        flight.deadline_s = loop.time() + self._destination.ack_timeout / SECOND
        self._timer = self._timer or loop.call_at(flight.deadline_s, self._on_timer, flight)
        try:
            await flight.outcome
        finally:
            self._flight = None
            if flight.outcome.cancelled() or self._destination.connect_per_message:
                self._connection.drop()
        return flight

    @property
    def _waiting(self) -> _Flight | None:
        return self._flight if self._flight and not self._flight.outcome.done() else None

    def _on_frame(self, message: bytes) -> None:
        ack, flight = Ack.parse(message, self._destination.codec), self._waiting
        if ack and flight and self._answers(ack, flight):
            self._settle(ack, flight)
        elif ack and ack.message_id in self._in_custody:
            self._follow_up(ack)
        elif flight and not ack:
            text = message.decode(self._destination.codec, "replace")
            self._give_up(f"{self._peer} answered with something that is not an HL7 acknowledgement", text)
        else:
            self._listener.stray_answer()

    def _answers(self, ack: Ack, flight: _Flight) -> bool:
        if ack.message_id:
            return ack.message_id == flight.message_id
        return not ack.is_positive or self._destination.trust_ack_without_id

    def _settle(self, ack: Ack, flight: _Flight) -> None:
        if ack.code == "CA":
            if self._destination.settled_by == "application":
                flight.in_custody = True
                return
            self._in_custody[flight.message_id] = None
            if len(self._in_custody) > CUSTODY_LIMIT:
                self._in_custody.popitem(last=False)
        outcome = ack.outcome(self._peer)
        flight.outcome.set_result(replace(outcome, may_be_stored=True) if flight.in_custody else outcome)
        if not ack.message_id:
            self._connection.drop()  # a second answer without an id would be taken for the next message's

    def _follow_up(self, ack: Ack) -> None:
        if ack.code != "CA":
            del self._in_custody[ack.message_id]
        if not ack.is_positive:
            outcome = replace(ack.outcome(self._peer), may_be_stored=True)
            # Both answers may come in one read, and `send` must return the first before the second is heard of.
            asyncio.get_running_loop().call_soon(self._listener.late_rejection, ack.message_id, outcome)

    def _on_timer(self, set_for: _Flight) -> None:
        self._timer = None
        if (flight := self._waiting) is set_for:
            self._time_out(set_for)
        elif flight:
            self._timer = asyncio.get_running_loop().call_at(flight.deadline_s, self._on_timer, flight)

    def _time_out(self, flight: _Flight) -> None:
        cause = f"no ACK from {self._peer} within {format_duration(self._destination.ack_timeout)}"
        if flight.in_custody:
            cause += ": it sent CA, but settled_by asks for an application ACK"
        elif self._connection.has_loose_bytes:
            cause += ": bytes came, but no whole MLLP frame"
        self._give_up(cause)

    def _on_end(self, error: Exception | None) -> None:
        if not (flight := self._waiting):
            return
        if isinstance(error, AnswerTooLongError):
            self._give_up(f"{self._peer} sent an answer of more than {ACK_LIMIT} bytes")
        elif isinstance(error, ssl.SSLError):
            self._give_up(self._why_no_connection(error))
        else:
            flight.hung_up = True
            cause = f"{self._peer} closed the connection without an ACK"
            if not self._connection.has_answered:
                cause += "; it may want a client certificate" if self._tls else "; it may want TLS (mllps://)"
            self._give_up(cause)

    def _give_up(self, cause: str, answer: str = "") -> None:
        """Stop waiting for the answer, and drop the connection so that a late one cannot meet the next message."""
        self._connection.drop()
        if flight := self._waiting:
            flight.outcome.set_result(Outcome(Verdict.UNAVAILABLE, cause, answer=answer))

    def _why_no_connection(self, error: OSError) -> str:
        return why_no_connection(error, self._address, self._destination.connect_timeout, bool(self._tls))
