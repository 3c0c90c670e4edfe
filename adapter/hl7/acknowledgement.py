"""Builds the ACK that answers a message."""

from adapter.hl7.message import Message
from adapter.hl7.segment import STANDARD, Segment


def acknowledgement(message: Message | None, code: str, text: str = "", *, time: str, control_id: str) -> bytes:
    """An ACK in the sender's own delimiters, character set and version, without its MLLP bytes.

    `message` is None for one that could not be parsed. `text` becomes MSA-3, `time` MSH-7 and `control_id` MSH-10.
    """
    encoding = message.header.encoding if message else STANDARD
    # The sender matches the answer by its own bytes, so even those that are not in its character set go back unchanged.
    sent = Segment(message.raw_header.decode(encoding.charset, "surrogateescape") if message else "", encoding).field
    delimiters = "".join(encoding[1:5])
    kind = encoding.component.join(["ACK", *sent(9).split(encoding.component)[1:2]])
    header = ["MSH", sent(2) or delimiters, sent(5), sent(6), sent(3), sent(4), time, "", kind, control_id]
    header += [sent(11) or "P", sent(12) or "2.6"]
    if sent(18):
        header += [""] * 5 + [sent(18)]
    # Spaces, not escape sequences: many senders show MSA-3 to a person as it came.
    text = "".join(" " if char in encoding.field + delimiters or not " " <= char <= "~" else char for char in text)
    segments = header, ["MSA", code, sent(10), *filter(None, [text])]
    answer = "".join(encoding.field.join(segment) + "\r" for segment in segments)
    return answer.encode(encoding.charset, "surrogateescape")
