"""The MLLP server for the hospital's ADT feed."""

import asyncio
import logging
import os
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import tzinfo
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.core.ids import digest
from adapter.core.sockets import keep_alive
from adapter.hl7 import mllp
from adapter.patients.adt import KINDS, Adt
from adapter.patients.envelope import Envelope, Unreadable
from adapter.patients.model import Kind, Movement
from adapter.patients.settings import Patients

log = logging.getLogger(__name__)

RETRY_S = 5.0
HANDSHAKE_S = 10.0

_BLANK = Envelope(b"MSH|^~\\&|", "ascii")


class FeedStatus(Struct):
    state: str
    cause: str
    connections: int
    counts: dict[str, int]
    last_message_age_s: float | None


class AdtListener:
    def __init__(
        self,
        config: Patients,
        zone: tzinfo,
        *,
        wants_bed: Callable[[str], bool],
        knows_any: Callable[[Sequence[str]], Awaitable[bool]],
        commit: Callable[[Movement], Awaitable[object]],
        now_ms: Callable[[], int],
    ) -> None:
        self._config, self._zone = config, zone
        self._wants_bed, self._knows_any, self._commit, self._now_ms = wants_bed, knows_any, commit, now_ms
        self._state = "starting" if config.adt_listen else "off"
        self._cause = ""
        self._tls: ssl.SSLContext | None = None
        self._counts = dict.fromkeys(("received", "applied", "ignored", "unreadable", "failed", "refused"), 0)
        self._heard_s: float | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()  # Whether a patient is known may hang on the message before.

    def report(self) -> FeedStatus:
        age_s = None if self._heard_s is None else round(monotonic() - self._heard_s, 1)
        return FeedStatus(self._state, self._cause, len(self._connections), dict(self._counts), age_s)

    async def run(self) -> None:
        """Listen until cancelled."""
        server = await self._listen(*self._config.adt_listen) if self._config.adt_listen else None
        try:
            await asyncio.Event().wait()
        finally:
            self._state = "off"
            if server:
                server.close()
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    async def _listen(self, host: str, port: int) -> asyncio.Server:
        while True:
            try:
                self._tls = self._config.tls.server_context() if self._config.tls else None
                server = await asyncio.start_server(self._accept, host, port, limit=self._config.max_frame_bytes)
            except (OSError, UsageError) as error:
                number = getattr(error, "errno", None) or 0
                self._state = "down"
                self._complain(f"cannot listen on {host}:{port}: {os.strerror(number) if number > 0 else error}")
                await asyncio.sleep(RETRY_S)
            else:
                self._state, self._cause = "listening", ""
                return server

    def _complain(self, cause: str, count: str | None = None) -> None:
        if cause != self._cause:
            log.warning("ADT: %s", cause)
        self._cause = cause
        if count:
            self._counts[count] += 1

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if not peer or self._state == "off":
            writer.close()
        elif not self._config.allows(peer[0]):
            self._complain(f"refused {peer[0]}, which is not in allow", "refused")
            writer.close()
        elif len(self._connections) >= self._config.max_connections:
            self._complain(f"refused {peer[0]}: max_connections are open", "refused")
            writer.close()
        else:
            connection = asyncio.create_task(self._serve(reader, writer, peer[0]))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            connection.add_done_callback(lambda _: writer.transport.abort())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str) -> None:
        try:
            keep_alive(writer.get_extra_info("socket"))  # A sender that vanished must give up its connection.
            if self._tls:
                await writer.start_tls(self._tls, ssl_handshake_timeout=HANDSHAKE_S)
            whole = True
            while whole:
                message, whole = await self._read(reader)
                async with self._one_at_a_time:
                    answer = await self._answer(message, whole)
                writer.write(mllp.frame(answer))
                await writer.drain()
                await asyncio.sleep(0)  # A backlog in the buffer would otherwise never let other tasks run.
        except ssl.SSLError as error:
            self._complain(f"TLS with {host} failed: {error.reason}", "refused")
        except (OSError, asyncio.IncompleteReadError):
            pass  # The sender repeats what it has no answer to.

    async def _read(self, reader: asyncio.StreamReader) -> tuple[bytes, bool]:
        """The next message and True, or the start of one that is too long and False."""
        try:
            data = await reader.readuntil(b"\x1c")
        except asyncio.LimitOverrunError:
            return await reader.read(self._config.max_frame_bytes), False
        return data[:-1].rpartition(b"\x0b")[2], True

    async def _answer(self, data: bytes, whole: bool) -> bytes:
        self._counts["received"] += 1
        self._heard_s, now_ms, message = monotonic(), self._now_ms(), _BLANK
        try:
            message = Envelope(data, self._config.charset)
            outcome = await self._take(Adt(message, self._config, self._zone, now_ms), whole)
        except Unreadable as error:
            self._complain(f"a message could not be read: {error}", "unreadable")
            return message.ack("AE", str(error), now_ms)
        except Exception as error:  # Its text might quote the message.
            self._state = "failing"
            self._complain(f"a message could not be stored: {type(error).__name__}", "failed")
            return message.ack("AR", "not stored, send it again", now_ms)
        self._counts[outcome] += 1
        if outcome == "applied":
            self._state, self._cause = "listening", ""
        return message.ack("AA", "", now_ms)

    def _is_ours(self, bed: str) -> bool:
        return bool(bed) and self._wants_bed(bed)

    async def _take(self, adt: Adt, whole: bool) -> str:
        message = adt.message
        if message.event not in ("", *KINDS):
            return "ignored"
        beds = {bed: self._is_ours(bed) for bed in message.beds()}
        if whole and not any(beds.values()) and not await self._knows_any(message.ids()):
            return "ignored"
        try:
            if not whole:
                raise Unreadable("longer than max_frame_bytes")
            found = await asyncio.to_thread(_parse, adt, beds)
        except Unreadable as error:
            if message.event != "A08":  # An update moves nobody, read or not.
                await self._commit_all(await self._doubts(adt, [bed for bed in beds if beds[bed]], error))
            raise
        movements = [movement for movement, in_our_beds in found if in_our_beds or await self._is_known(movement)]
        await self._commit_all(movements)
        return "applied" if movements else "ignored"

    async def _is_known(self, movement: Movement) -> bool:
        assert movement.patient
        return await self._knows_any([movement.patient.id, *filter(None, [movement.retired_id])])

    async def _doubts(self, adt: Adt, beds: list[str], error: Unreadable) -> list[Movement]:
        """Empty the beds that an unreadable message names, and those of the patients that it names."""
        at_ms = adt.now_ms
        with suppress(Unreadable):
            at_ms = adt.event_ms()
        cause = f"an ADT message could not be read: {error}"
        doubt = Movement(Kind.DOUBT, "", None, at_ms, adt.now_ms, control_id=digest(adt.message.segments), cause=cause)
        known = [each for each in dict.fromkeys(adt.message.ids()) if await self._knows_any([each])]
        return [replace(doubt, bed=bed) for bed in beds] + [replace(doubt, patient=Patient(each)) for each in known]

    async def _commit_all(self, movements: list[Movement]) -> None:
        if movements:
            await self._commit(replace(movements[0], along=tuple(movements[1:])))


def _parse(adt: Adt, beds: dict[str, bool]) -> list[tuple[Movement, bool]]:
    try:
        return adt.movements(lambda bed: beds.get(bed, False))
    except Unreadable:
        raise
    except Exception as error:  # hl7apy raises many kinds, and quotes the message in them.
        raise Unreadable(f"the parser failed with {type(error).__name__}") from None
