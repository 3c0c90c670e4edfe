"""What the consumer asks of an encoder and of a sender, and the one outcome type that all transports share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from adapter.core.entities import Entity, Observation


@dataclass(frozen=True, slots=True)
class Envelope:
    """What a message holds beside its entity."""

    message_id: str
    built_ms: int
    series: str
    """The same for every rendering of these readings for one patient, until they are withdrawn and sent anew."""


class Encoder(Protocol):
    """Renders entities as messages in one format. The same arguments always give the same bytes."""

    def encode(self, entity: Entity, envelope: Envelope) -> bytes: ...

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        """A message that retracts all that an earlier one said."""

    def recognises(self, payload: bytes) -> bool:
        """Whether a stored message is in this format. It is not if the destination's `format` has changed since."""

    def validate(self, payload: bytes) -> None:
        """Have the format's authority check a message, which is slow. Raises ValueError with its complaint."""


class Verdict(Enum):
    ACCEPTED = "accepted"
    UNAVAILABLE = "unavailable"
    """An outage, an unknown outcome or a configuration fault. Retried for ever, and not held against the message."""
    REJECTED = "rejected"
    """The receiver refused this message. Tried a bounded number of times, then parked."""


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    cause: str = ""
    """For logs and `status`, so in our own words, never the receiver's: those may name the patient."""
    code: str = ""
    """The key into the destination's `retry.codes`: MSA-1, or an HTTP status."""
    reason: str = ""
    """The receiver's own words, kept with a parked message."""
    answer: str = ""
    """The ACK as it came, or a digest of the HTTP response."""
    retry_after_ms: int = 0
    may_be_stored: bool = True
    """False if the receiver certainly has none of the message: it never left, or was refused whole."""
    login_refused: bool = False
    """The receiver, its token endpoint or its broker refused the credentials or their permissions."""
    patient_wait_ms: int = 0
    """Set if the receiver does not know the patient or the visit yet: how long their messages are to wait for that."""


class Shortcoming(NamedTuple):
    """Something that a receiver says it lacks, and that the destination's settings need."""

    text: str
    prevents_delivery: bool = True


class Listener:
    """Is told what a sender learns outside an attempt. This base class ignores it."""

    def stray_answer(self) -> None:
        """Note an acknowledgement that names no message in flight."""

    def on_standby(self, cause: str) -> None:
        """Note that messages go to the standby for this cause; or, if it is empty, to the first receiver."""

    def late_rejection(self, message_id: str, outcome: Outcome) -> None:
        """Note that the receiver has refused a message that it had taken before."""


class Sender(Protocol):
    """Transmits messages to one receiver, and says what came of each.

    One attempt at a time, each under its own deadline. No method raises for anything that a peer can do.
    """

    async def connect(self) -> Outcome | None:
        """Get ready to send, at almost no cost if already so. None if ready, else why not."""

    async def send(self, message_id: str, payload: bytes) -> Outcome: ...

    async def repeat(self, message_id: str, payload: bytes) -> Outcome:
        """Send a message that the receiver may have already. Most receivers notice that by its id."""
        return await self.send(message_id, payload)

    async def shortcomings(self) -> list[Shortcoming]:
        """Ask the receiver what it supports, if it can be asked. Call it after `connect`."""
        return []

    async def close(self) -> None: ...


class Specification(NamedTuple):
    """The part of `vitalgate spec` that is particular to a format."""

    sections: str
    """Markdown, under second-level headings."""
    columns: Callable[[Observation], dict[str, str]]
    """Gives one channel's row in the table of codes, as plain text by heading."""
