"""Reading an HL7 acknowledgement, and what it means for a message."""

import re
from dataclasses import dataclass

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.hl7.settings import REFUSALS

_ACCEPTANCES = ("AA", "CA")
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
_PADDING = "\0\t \ufeff"


@dataclass(frozen=True, slots=True)
class Ack:
    code: str
    message_id: str
    """MSA-2: empty if the receiver could not read the id."""
    text: str

    @classmethod
    def parse(cls, text: str) -> "Ack | None":
        """None unless it has an MSA segment with one of the six codes."""
        for msa in _segments(text, "MSA"):
            if (code := msa[1].upper()) in _ACCEPTANCES + REFUSALS:
                return cls(code, "" if msa[2] == '""' else msa[2], text)
        return None

    @property
    def is_positive(self) -> bool:
        return self.code in _ACCEPTANCES

    def outcome(self, peer: str) -> Outcome:
        if self.is_positive:
            return Outcome(Verdict.ACCEPTED, code=self.code, answer=self.text)
        errors, reason = self._complaints()
        is_misconfigured = self.code == "CR" or (self.code == "AR" and _CONFIGURATION_ERRORS.keys() & errors)
        meanings = [_ERRORS[error] for error in errors if error in _ERRORS]
        if self.code == "CR" and not meanings:
            meanings = ["unsupported message type, version or processing id"]
        return Outcome(
            Verdict.UNAVAILABLE if is_misconfigured else Verdict.REJECTED,
            cause=f"{peer} answered {self.code}" + (f" ({'; '.join(meanings)})" if meanings else ""),
            code=self.code,
            reason=reason,
            answer=self.text,
            may_be_stored=_DUPLICATE in errors,
        )

    def _complaints(self) -> tuple[list[str], str]:
        """The error codes, and the receiver's own words."""
        component, repeat, escape, subcomponent = delimiters = _delimiters(self.text)
        codes, words = [], [msa[3] for msa in _segments(self.text, "MSA")]
        for err in _segments(self.text, "ERR"):
            # Before version 2.5 the code is the fourth component of ERR-1, which repeats.
            old_style = [old.split(component)[3] for old in err[1].split(repeat) if old.count(component) >= 3]
            for code, *texts in [err[3].split(component), *(old.split(subcomponent) for old in old_style)]:
                codes.append(code)
                words += texts[:1]
            words += [err[7], err[8]]
        plain = dict(zip("SRET", delimiters, strict=True)) | {"F": "|"}
        sequence = re.compile(f"{re.escape(escape)}([SRETF]){re.escape(escape)}")
        reason = sequence.sub(lambda match: plain[match[1]], "; ".join(dict.fromkeys(filter(None, words))))
        return list(dict.fromkeys(codes)), reason


def _segments(text: str, name: str) -> list[list[str]]:
    """The fields of each such segment, padded so that the first eight can be read."""
    lines = (line.strip(_PADDING) for line in text.replace("\n", "\r").split("\r"))
    return [
        [field.strip() for field in line.split(line[3])] + [""] * 8
        for line in lines
        if line.startswith(name) and len(line) > 3
    ]


def _delimiters(text: str) -> list[str]:
    return list(next((msh[1][:4] for msh in _segments(text, "MSH") if len(msh[1]) >= 4), "^~\\&"))
