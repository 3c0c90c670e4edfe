"""One MLLP connection to a receiver."""

import asyncio
from collections.abc import Callable
from typing import cast

from adapter.core.sockets import keep_alive
from adapter.destinations.hl7.settings import ACK_LIMIT
from adapter.hl7.mllp import Deframer, FrameError, frame

READ_SIZE = 8192
FREE_BYTES = 2 * READ_SIZE
"""So much is read at full speed after each message. A receiver that sends more is slowed down."""
PAUSE_S = 0.1


class AnswerTooLongError(Exception):
    pass


class Connection(asyncio.BufferedProtocol):
    """One MLLP connection to an engine.

    Reports each frame that arrives and its own end, and nothing once it has been dropped.
    """

    def __init__(self, on_frame: Callable[[bytes], None], on_end: Callable[[Exception | None], None]) -> None:
        self._on_frame, self._on_end = on_frame, on_end
        self._deframer = Deframer(ACK_LIMIT)
        self._buffer = memoryview(bytearray(READ_SIZE))
        self._bytes_since_message = 0
        self.is_open = False
        self.has_answered = False
        self.has_loose_bytes = False

    def write(self, message: bytes) -> None:
        self._bytes_since_message = 0
        self._transport.write(frame(message))

    def drop(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.close()  # says goodbye under TLS
            self._transport.abort()  # but waits for nothing

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.is_open = True
        keep_alive(transport.get_extra_info("socket"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(self._buffer[:nbytes])
        found = self._deframer.feed(data)
        if any(each.error is FrameError.TOO_LONG for each in found):
            self.connection_lost(AnswerTooLongError())
            return
        frames = [each.data for each in found if not each.error]
        self.has_loose_bytes = not frames and data != b"\r"
        for message in frames:
            if self.is_open:
                self.has_answered = True
                self._on_frame(message)
        self._bytes_since_message += nbytes
        if self.is_open and self._bytes_since_message > FREE_BYTES:
            # TCP then holds the receiver back, and the other links keep their share of the processor.
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(PAUSE_S, self._resume)

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.is_open:
            self.drop()
            self._on_end(exc)

    def _resume(self) -> None:
        if self.is_open:
            self._transport.resume_reading()
