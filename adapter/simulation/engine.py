"""An MLLP receiver that plays an interface engine, with its bad days too."""

import asyncio
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import cast

from adapter.hl7.acknowledgement import acknowledgement
from adapter.hl7.message import Message, parse
from adapter.hl7.mllp import Deframer, FrameError, frame
from adapter.hl7.segment import Hl7Error

MESSAGE_LIMIT = 1024 * 1024


class Answer(StrEnum):
    AA = "AA"
    AE = "AE"
    AR = "AR"
    CA = "CA"
    CE = "CE"
    CR = "CR"
    STALL = "stall"
    HANG_UP = "hang-up"


@dataclass(frozen=True)
class Received:
    payload: bytes
    answer: Answer

    @property
    def accepted(self) -> bool:
        return self.answer in (Answer.AA, Answer.CA)

    @property
    def message_id(self) -> str:
        return self.header(10)

    @property
    def segments(self) -> list[str]:
        """The message's segments, decoded as MSH-18 says."""
        text = self.payload.decode(self.parsed.header.encoding.charset if self.parsed else "ascii", "backslashreplace")
        return text.removesuffix("\r").split("\r")

    def header(self, number: int) -> str:
        """A field of MSH, as it was sent. Empty if there is none."""
        return self.parsed.header.field(number) if self.parsed else ""

    @cached_property
    def parsed(self) -> Message | None:
        try:
            return parse(self.payload, "ascii")
        except Hl7Error:
            return None


class Engine:
    """Gives `answer` to each `every`-th message and AA to the rest, after `delay_ms`. All three can change at will."""

    def __init__(
        self,
        on_message: Callable[[Received], None],
        host: str = "127.0.0.1",
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.host, self.port = host, port
        self.answer = Answer.AA
        self.every = 1
        self.delay_ms = 0
        self._on_message, self._tls = on_message, tls
        self._count = 0
        self._server: asyncio.Server | None = None
        self._transports: set[asyncio.Transport] = set()

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mllps' if self._tls else 'mllp'}://{host}:{self.port}"

    async def start(self) -> None:
        """Start listening. Port 0 picks a free one, which a later start keeps."""
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _Session(self), self.host, self.port, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        """Stop as if it had crashed, dropping the open connections too."""
        server, self._server = self._server, None
        if server:
            # Closing at once would leave a connection that asyncio has only half accepted open for good.
            for listener in server.sockets:
                server.get_loop().remove_reader(listener)
            await asyncio.sleep(0)
            server.close()
        for transport in list(self._transports):
            transport.abort()
        await asyncio.sleep(0)  # the sockets themselves are closed on the loop's next turn

    def _receive(self, payload: bytes, transport: asyncio.Transport) -> None:
        self._count += 1
        message = Received(payload, Answer.AA if self._count % self.every else self.answer)
        if not message.message_id:
            message = Received(payload, Answer.AR)
        self._on_message(message)
        if self.delay_ms:
            asyncio.get_running_loop().call_later(self.delay_ms / 1000, _reply, message, transport)
        else:
            _reply(message, transport)


class _Session(asyncio.Protocol):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._deframer = Deframer(MESSAGE_LIMIT)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._engine._transports.add(self._transport)
        if not self._engine._server:  # accepted just before the stop
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._engine._transports.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        for payload, error in self._deframer.feed(data):
            if error is FrameError.TOO_LONG:
                self._transport.abort()
            elif not error:
                self._engine._receive(payload, self._transport)


def _reply(message: Received, transport: asyncio.Transport) -> None:
    if message.answer is Answer.HANG_UP:
        transport.abort()
    elif message.answer is not Answer.STALL and not transport.is_closing():
        transport.write(frame(_acknowledgement(message)))


def _acknowledgement(message: Received) -> bytes:
    complaint = "" if message.accepted else "refused on request" if message.message_id else "no MSH-10 found"
    now = time.strftime("%Y%m%d%H%M%S%z")
    return acknowledgement(message.parsed, message.answer, complaint, time=now, control_id=str(time.time_ns()))
