"""Reads an HL7 acknowledgement, and says what it means for a message."""

import re
from contextlib import suppress
from typing import NamedTuple

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.hl7.settings import REFUSALS
from adapter.hl7.message import Message, TooManySegments, parse
from adapter.hl7.segment import Hl7Error, Segment

_ACCEPTANCES = ("AA", "CA")
_PLAIN_ACCEPTANCE = re.compile(rb"MSH\|\^~\\&\|[ -~]*\rMSA\|([AC]A)\|([0-9A-Z]+)\r?")
"""What most receivers answer to most messages. It is read several times as fast as by the parser."""
_CONFIGURATION_ERRORS = {
    "200": "unsupported message type: check format and send",
    "201": "unsupported event: check format and send",
    "202": "unsupported processing id: check production",
    "203": "unsupported version: check format and version",
}
_DUPLICATE = "205"
_ERRORS = _CONFIGURATION_ERRORS | {
    "100": "segments out of order",
    "101": "a required field is missing",
    "102": "wrong data type",
    "103": "unknown table value",
    "104": "a value is too long",
    "204": "unknown key",
    _DUPLICATE: "duplicate key",
    "206": "record locked",
    "207": "application error",
}


class Ack(NamedTuple):
    code: str
    message_id: str
    """MSA-2: empty if the receiver could not read the id."""
    text: str
    errors: tuple[str, ...] = ()
    reason: str = ""

    @classmethod
    def parse(cls, data: bytes, charset: str = "utf-8") -> "Ack | None":
        """Read an acknowledgement. None unless it has an MSA segment with one of the six codes."""
        if plain := _PLAIN_ACCEPTANCE.fullmatch(data):
            return cls(plain[1].decode(), plain[2].decode(), data.decode())
        try:
            message = parse(data, charset, needs_header=False)
        except TooManySegments as error:
            message = error.beginning
        for msa in message.all("MSA"):
            if (code := msa.field(1).upper()) in _ACCEPTANCES + REFUSALS:
                return cls(code, msa.field(2), data.decode(msa.encoding.charset, "replace"), *_complaints(message))
        return None

    @property
    def is_positive(self) -> bool:
        return self.code in _ACCEPTANCES

    def outcome(self, peer: str) -> Outcome:
        if self.is_positive:
            return Outcome(Verdict.ACCEPTED, code=self.code, answer=self.text)
        errors = self.errors
        is_misconfigured = self.code == "CR" or (self.code == "AR" and _CONFIGURATION_ERRORS.keys() & errors)
        meanings = [_ERRORS[error] for error in errors if error in _ERRORS]
        if self.code == "CR" and not meanings:
            meanings = ["unsupported message type, version or processing id"]
        return Outcome(
            Verdict.UNAVAILABLE if is_misconfigured else Verdict.REJECTED,
            cause=f"{peer} answered {self.code}" + (f" ({'; '.join(meanings)})" if meanings else ""),
            code=self.code,
            reason=self.reason,
            answer=self.text,
            may_be_stored=_DUPLICATE in errors,
        )


def _complaints(message: Message) -> tuple[tuple[str, ...], str]:
    """The error codes, and the receiver's own words."""
    codes, words = [], [_whole(msa, 3) for msa in message.all("MSA")]
    for err in message.all("ERR"):
        codes.append(err.text(3))
        words.append(err.text(3, 2))
        with suppress(Hl7Error):  # too many repeats to read; the refusal itself still counts
            for old in err.repeats(1):  # before version 2.5 the code is in ERR-1.4
                codes.append(old.text(4, 1))
                words.append(old.text(4, 2))
        words += [_whole(err, 7), _whole(err, 8)]
    return tuple(dict.fromkeys(codes)), "; ".join(dict.fromkeys(filter(None, words)))


def _whole(segment: Segment, number: int) -> str:
    """A field of free text, in which receivers often leave delimiters unescaped."""
    return segment.encoding.unescape(segment.field(number))
