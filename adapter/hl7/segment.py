"""Reads one HL7 v2 segment: its fields, their repeats and components, and the escape sequences in them."""

import re
from typing import NamedTuple

MAX_REPEATS = 100
"""The most repeats of a field that is read as a list. Free text that is never read as one may have more."""
NULL = '""'
"""HL7's explicit null, which tells the receiver to delete what it has."""
UNDECODABLE = "\ufffd"
"""Stands in a text for bytes that are not in the message's character set."""


class Hl7Error(ValueError):
    """A message that cannot be read. The text names the field and the cause, and never quotes the message."""


class Encoding(NamedTuple):
    """The delimiters of one message, in the order of MSH-1 and MSH-2, and its character set."""

    field: str = "|"
    component: str = "^"
    repeat: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"
    charset: str = "utf-8"

    def unescape(self, text: str) -> str:
        """Plain text. Highlighting is dropped, and a sequence that is not known stays as it was sent."""
        if self.escape not in text:
            return text
        plain = {"F": self.field, "S": self.component, "R": self.repeat, "E": self.escape, "T": self.subcomponent}

        def meaning(match: re.Match[str]) -> str:
            code = match[1]
            return bytes.fromhex(code[1:]).decode(self.charset, "replace") if code[0] == "X" else plain.get(code, "")

        escape = re.escape(self.escape)
        return re.sub(rf"{escape}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+){escape}", meaning, text)


STANDARD = Encoding()


class Repeat(NamedTuple):
    """One repeat of a field."""

    raw: str
    encoding: Encoding = STANDARD

    def text(self, component: int = 1, subcomponent: int | None = None, *, null: str = "") -> str:
        """One component, or one subcomponent of it, as plain text. An explicit null is given as `null`."""
        part = _nth(self.raw, self.encoding.component, component)
        if subcomponent:
            part = _nth(part, self.encoding.subcomponent, subcomponent)
        return null if part.strip() == NULL else self.encoding.unescape(part).strip()

    def components(self) -> list[str]:
        """Every component as it was sent, with its subcomponents and escape sequences."""
        return self.raw.split(self.encoding.component)


class Segment:
    """A segment whose fields are numbered as in the standard. Whatever it lacks is read as empty."""

    __slots__ = ("encoding", "fields", "name")

    def __init__(self, line: str = "", encoding: Encoding = STANDARD) -> None:
        self.encoding = encoding
        self.fields = line.split(encoding.field)
        """As they were sent, with the segment's name at index 0."""
        self.name = self.fields[0]
        if self.name == "MSH":
            self.fields.insert(1, encoding.field)  # MSH-1 is the separator itself

    def __bool__(self) -> bool:
        return bool(self.name)

    def field(self, number: int, *, null: str = "") -> str:
        """A whole field with its delimiters and escape sequences. An explicit null is given as `null`."""
        raw = self.fields[number].strip() if number < len(self.fields) else ""
        return null if raw == NULL else raw

    def first(self, number: int) -> Repeat:
        """The first repeat of a field."""
        return Repeat(self.field(number, null=NULL).partition(self.encoding.repeat)[0], self.encoding)

    def text(self, number: int, component: int = 1, subcomponent: int | None = None, *, null: str = "") -> str:
        """A part of the first repeat as plain text: PV1-3.3 is `text(3, 3)`."""
        return self.first(number).text(component, subcomponent, null=null)

    def repeats(self, number: int) -> list[Repeat]:
        """Every repeat of a field. Raises Hl7Error if there are more than MAX_REPEATS."""
        raw = self.field(number, null=NULL)
        repeats = raw.split(self.encoding.repeat, MAX_REPEATS) if raw else []
        if len(repeats) > MAX_REPEATS:
            raise Hl7Error(f"{self.name}-{number} has more than {MAX_REPEATS} repeats")
        return [Repeat(repeat, self.encoding) for repeat in repeats]


def _nth(text: str, delimiter: str, position: int) -> str:
    parts = text.split(delimiter, position)
    return parts[position - 1] if position <= len(parts) else ""
