"""An MLLP receiver that plays an interface engine, with its bad days too."""

import asyncio
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import cast

from adapter.destinations.hl7.settings import CODECS
from adapter.hl7.mllp import Deframer, FrameTooLong, frame
from adapter.hl7.syntax import fields_of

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
        """Decoded as MSH-18 says."""
        text = self.payload.decode(CODECS.get(self.header(18), "ascii"), "backslashreplace")
        return text.removesuffix("\r").split("\r")

    def header(self, number: int) -> str:
        """A field of MSH, from 2 on, one character to a byte. Empty if there is none."""
        return self._header.get(number, "")

    @cached_property
    def _header(self) -> dict[int, str]:
        fields = fields_of(self.payload.partition(b"\r")[0].decode("latin-1"))
        return fields if fields[0] == "MSH" else {}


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
        """Port 0 picks a free one, which a later start keeps."""
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _Session(self), self.host, self.port, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        """As if it had crashed: open connections go too."""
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
        try:
            for payload in self._deframer.feed(data):
                self._engine._receive(payload, self._transport)
        except FrameTooLong:
            self._transport.abort()


def _reply(message: Received, transport: asyncio.Transport) -> None:
    if message.answer is Answer.HANG_UP:
        transport.abort()
    elif message.answer is not Answer.STALL and not transport.is_closing():
        transport.write(frame(_acknowledgement(message)))


def _acknowledgement(message: Received) -> bytes:
    field, now = message.header, time.strftime("%Y%m%d%H%M%S%z")
    complaint = "|refused on request" if message.message_id else "|no MSH-10 found"
    return (
        f"MSH|^~\\&|{field(5)}|{field(6)}|{field(3)}|{field(4)}|{now}||ACK|{time.time_ns()}"
        f"|{field(11) or 'P'}|{field(12) or '2.6'}||||||{field(18)}\r"
        f"MSA|{message.answer}|{message.message_id}{'' if message.accepted else complaint}\r"
    ).encode("latin-1")
