"""What a monitor must be sent. Most want an acknowledgement; Mindray PDS wants a query and a keep-alive instead."""

from collections.abc import Iterator

from adapter.driver import Send
from adapter.driver.hl7 import Message, acknowledgement, frame

_KEEP_ALIVE = frame(b"MSH|^~\\&|||||||ORU^R01|106|P|2.3.1|\r")
# QRD-1, the time of the query, is a required field; a driver has no clock to fill it from.
_QUERY = frame(b"MSH|^~\\&|||||||QRY^R02|1203|P|2.3.1\rQRD|20000101000000000|R|I|Q1|||||RES\rQRF|MON||||0&0^1^1^1^\r")
_KEEP_ALIVE_MS = 1000
_QUERY_MS = 2000
"""The query is repeated when this long has brought no values."""


def answer(message: Message, refusal: str = "") -> Send:
    """The ACK for a message. It carries the monitor's own time and id, for lack of a clock."""
    time, control_id = (message.header.field(number).encode("ascii", "ignore").decode() for number in (7, 10))
    ack = acknowledgement(message, "AR" if refusal else "AA", refusal, time=time, control_id=control_id)
    return Send(frame(ack), after_store=True)


class PdsConversation:
    def __init__(self) -> None:
        self._keep_alive_ms = self._query_ms = 0

    def on_values(self, now_ms: int) -> None:
        self._query_ms = now_ms + _QUERY_MS

    def due(self, now_ms: int) -> Iterator[Send]:
        if now_ms >= self._keep_alive_ms:
            self._keep_alive_ms = now_ms + _KEEP_ALIVE_MS
            yield Send(_KEEP_ALIVE)
        if now_ms >= self._query_ms:
            self._query_ms = now_ms + _QUERY_MS
            yield Send(_QUERY)
