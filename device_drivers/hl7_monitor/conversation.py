"""What a monitor must be sent. Most want an acknowledgement; Mindray PDS wants a query and a keep-alive instead."""

from collections.abc import Iterator

from adapter.driver import Send
from device_drivers.hl7_monitor.framing import Message, frame

_KEEP_ALIVE = frame(r"MSH|^~\&|||||||ORU^R01|106|P|2.3.1|")
# QRD-1, the time of the query, is a required field; a driver has no clock to fill it from.
_QUERY = frame(r"MSH|^~\&|||||||QRY^R02|1203|P|2.3.1", "QRD|20000101000000000|R|I|Q1|||||RES", "QRF|MON||||0&0^1^1^1^")
_KEEP_ALIVE_MS = 1000
_QUERY_MS = 2000
"""The query is repeated when this long has brought no values."""


def acknowledgement(message: Message, refusal: str = "") -> Send:
    """It carries the monitor's own time and id, for lack of a clock."""
    field = message.header.field
    kind = "^".join(filter(None, ["ACK", message.header.component(9, 2)]))
    header = [field(5), field(6), field(3), field(4), field(7), "", kind, field(10), field(11), field(12)]
    answer = ["AR", field(10), refusal] if refusal else ["AA", field(10)]
    return Send(frame("|".join([r"MSH|^~\&", *header]), "|".join(["MSA", *answer])), after_store=True)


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
