"""The frame of a reply. It has no checksum: the counts of bytes and fields in its header are the only check."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from adapter.driver import Fault

Layout = Literal["miscf", "misca"]
"""The reply to SNDF, or to SNDA. They number their fields differently."""

FIRST_FIELD = 5
"""The manual counts the header too, and the tables use its numbers."""
LAST_FIELD: dict[Layout, int] = {"miscf": 173, "misca": 101}
LONGEST_REPLY = 4096

_REPLY = re.compile(rb"MISC([AF]),(\d{1,4}) *,(\d{1,3}) *,\x02([ -~]*,)\x03\Z")


@dataclass(frozen=True)
class Reply:
    layout: Layout
    fields: Mapping[int, str]
    """By number, without their padding. A blank field is left out."""

    def field(self, number: int) -> str:
        return self.fields.get(number, "")

    def to_bytes(self) -> bytes:
        numbers = range(FIRST_FIELD, LAST_FIELD[self.layout] + 1)
        body = "".join(f"{self.field(number):6}," for number in numbers)
        return f"{self.layout.upper()},{len(body)},{len(numbers)},\x02{body}\x03\r".encode()


def is_reply(line: bytes) -> bool:
    """Whether the line is a reply or a part of one, and so is no line of the waveform port."""
    return b"MISC" in line or line.endswith(b"\x03")


def read_reply(line: bytes) -> Reply | Fault:
    if not (match := _REPLY.search(line)):
        return Fault("malformed reply")
    letter, byte_count, field_count, body = match.groups()
    layout: Layout = "miscf" if letter == b"F" else "misca"
    fields = dict(enumerate(body.decode().split(",")[:-1], FIRST_FIELD))
    if (len(body), len(fields)) != (int(byte_count), int(field_count)) or LAST_FIELD[layout] not in fields:
        return Fault("bad length")
    return Reply(layout, {number: text.strip() for number, text in fields.items() if text.strip()})
