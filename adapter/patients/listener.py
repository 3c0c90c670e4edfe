"""The MLLP server for the hospital's ADT feed."""

import asyncio
import logging
import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass

from adapter.core.connections import makes_way
from adapter.core.errors import UsageError
from adapter.core.sockets import keep_alive
from adapter.core.times import MINUTE, SECOND, format_duration
from adapter.hl7 import mllp
from adapter.patients.feed import Answer, Feed
from adapter.patients.feed_status import FeedStatus

log = logging.getLogger(__name__)

RETRY_S = 5.0
HANDSHAKE_S = 10.0
REFUSAL_SHOWN_MS = 10 * MINUTE
_CHUNK = 65536
_COUNTS = ("received", "applied", "ignored", "unreadable", "failed", "refused", "not_production")


@dataclass(eq=False)
class _Connection:
    task: asyncio.Task[None] | None = None
    valid_ms: int | None = None


class AdtListener:
    def __init__(self, feed: Feed, monotonic_ms: Callable[[], int]) -> None:
        self._feed, self._config, self._monotonic_ms = feed, feed.config, monotonic_ms
        self._state = "starting" if self._config.adt_listen else "off"
        self._cause = ""
        self._tls: ssl.SSLContext | None = None
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._heard_ms: int | None = None
        self._usable_ms = monotonic_ms()
        """When the last message came that was not refused, or else when listening began."""
        self._refused_ms: int | None = None
        """When a connection or a message was last refused, unless a usable message has come since."""
        self._connections: list[_Connection] = []
        self._one_at_a_time = asyncio.Lock()

    def report(self) -> FeedStatus:
        now_ms, state, cause = self._monotonic_ms(), self._state, self._cause
        if state == "listening" and self._refused_ms is not None and now_ms - self._refused_ms < REFUSAL_SHOWN_MS:
            state = "refusing"
        elif state == "listening" and (limit_ms := self._config.quiet_after) and now_ms - self._usable_ms > limit_ms:
            state, cause = "quiet", f"no message has come for more than {format_duration(limit_ms)}"
        age_s = None if self._heard_ms is None else round((now_ms - self._heard_ms) / SECOND, 1)
        return FeedStatus(state, cause, len(self._connections), dict(self._counts), age_s)

    async def run(self) -> None:
        """Listen until cancelled."""
        server = await self._listen(*self._config.adt_listen) if self._config.adt_listen else None
        try:
            await asyncio.Event().wait()
        finally:
            self._state = "off"
            if server:
                server.close()
            tasks = [connection.task for connection in self._connections if connection.task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self, host: str, port: int) -> asyncio.Server:
        while True:
            try:
                self._tls = self._config.tls.server_context() if self._config.tls else None
                server = await asyncio.start_server(self._accept, host, port)
            except (OSError, UsageError) as error:
                number = getattr(error, "errno", None) or 0
                self._state = "down"
                self._complain(f"cannot listen on {host}:{port}: {os.strerror(number) if number > 0 else error}")
                await asyncio.sleep(RETRY_S)
            else:
                self._state, self._cause = "listening", ""
                return server

    def _complain(self, cause: str) -> None:
        if cause != self._cause:
            log.warning("ADT: %s", cause)
        self._cause = cause

    def _refuse(self, cause: str) -> None:
        self._counts["refused"] += 1
        self._refused_ms = self._monotonic_ms()
        self._complain(cause)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if not peer or self._state == "off":
            writer.close()
        elif not self._config.allows(peer[0]):
            self._refuse(f"refused {peer[0]}, which is not in allow")
            writer.close()
        elif not self._make_room():
            self._refuse(f"refused {peer[0]}: max_connections are open and in use")
            writer.close()
        else:
            connection = _Connection()
            connection.task = asyncio.create_task(self._serve(reader, writer, peer[0], connection))
            connection.task.add_done_callback(lambda _: self._close(connection, writer))
            self._connections.append(connection)

    def _make_room(self) -> bool:
        if len(self._connections) < self._config.max_connections:
            return True
        if (idle := makes_way(self._connections, self._monotonic_ms())) and idle.task:
            self._connections.remove(idle)
            idle.task.cancel()
        return idle is not None

    def _close(self, connection: _Connection, writer: asyncio.StreamWriter) -> None:
        writer.transport.abort()
        if connection in self._connections:
            self._connections.remove(connection)

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, connection: _Connection
    ) -> None:
        deframer = mllp.Deframer(self._config.max_frame_bytes)
        try:
            keep_alive(writer.get_extra_info("socket"))  # a sender that vanished must give up its connection
            if self._tls:
                await writer.start_tls(self._tls, ssl_handshake_timeout=HANDSHAKE_S)
            while data := await reader.read(_CHUNK):
                for frame in deframer.feed(data):
                    if frame.error is not mllp.FrameError.CUT_OFF:  # its sender has given it up, and sends it again
                        writer.write(mllp.frame(await self._answer(frame, connection)))
                        await writer.drain()
                    await asyncio.sleep(0)  # a backlog in the buffer would otherwise never let other tasks run
        except ssl.SSLError as error:
            self._refuse(f"TLS with {host} failed: {error.reason}")
        except OSError:
            pass  # the sender repeats what it has no answer to

    async def _answer(self, frame: mllp.Frame, connection: _Connection) -> bytes:
        was_valid_ms = connection.valid_ms
        connection.valid_ms = self._heard_ms = self._monotonic_ms()  # it must not make way while it waits for this
        self._counts["received"] += 1
        async with self._one_at_a_time:
            answer = await self._feed.answer(frame.data, frame.error is not mllp.FrameError.TOO_LONG)
        if answer.outcome == "unreadable":
            connection.valid_ms = was_valid_ms
        self._count(answer)
        return answer.ack

    def _count(self, answer: Answer) -> None:
        self._counts[answer.outcome] += 1
        if answer.outcome == "unreadable":
            self._complain(f"a message could not be read: {answer.cause}")
        elif answer.outcome == "failed":
            self._state = "failing"
            self._complain(f"a message could not be stored: {answer.cause}")
        elif answer.outcome == "not_production":
            self._complain("a message was not applied, as its MSH-11 is not among processing_ids, by default P")
            if not self._counts["applied"]:
                self._refused_ms = self._monotonic_ms()
        else:
            self._usable_ms, self._refused_ms = self._monotonic_ms(), None
            if answer.outcome == "applied":
                self._state, self._cause = "listening", ""
