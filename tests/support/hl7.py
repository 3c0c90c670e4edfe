"""HL7 v2 by other people's code: hl7apy judges a message, and python-hl7 parses and receives it."""

import asyncio
import re
import threading
from contextlib import suppress

import hl7
import hl7.mllp
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from tests.support.waiting import free_port


def decode(payload):
    """The text, read as MSH-18 says."""
    charset = "".join(payload.split(b"\r")[0].decode("latin-1").split("|")[17:18]) or "ASCII"
    return payload.decode(charset.removeprefix("UNICODE ").replace("8859/", "iso8859-"))


def parse(payload):
    return hl7.parse(decode(payload))


def field(segment, number):
    """A field as it was sent, or "" where the segment ends before it."""
    return str(segment[number]) if number < len(segment) else ""


def readings(message):
    """The numbers in a parsed message, by the code in OBX-3."""
    rows = [row for row in message.segments("OBX") if field(row, 2) == "NM" and field(row, 5)]
    return {field(row, 3).split("^")[0]: float(field(row, 5)) for row in rows}


def assert_valid(payload):
    """Raises unless hl7apy's strict level passes the message, and the fields that it overlooks are right too."""
    text = decode(payload).replace("ORU^R40^ORU_R40", "ORU^R40^ORU_R01")  # hl7apy has no ORU_R40
    parse_message(text, validation_level=VALIDATION_LEVEL.STRICT, find_groups=True).validate()
    message = parse(payload)
    assert {field(segment, 0) for segment in message} <= {"MSH", "PID", "PV1", "OBR", "NTE", "OBX"}
    assert len(field(message.segment("MSH"), 10)) <= 20
    rows = message.segments("OBX")
    paths = [field(row, 4) for row in rows if "." in field(row, 4)]
    assert len(paths) == len(set(paths))
    for position, row in enumerate(rows, 1):
        assert field(row, 1) == str(position)
        assert field(row, 11) in {"R", "P", "F", "X", "W"}
        if field(row, 11) != "X":
            assert re.search(r"[+-]\d{4}$", field(row, 14))
            assert field(row, 2) != "NM" or re.fullmatch(r"-?\d+(\.\d+)?", field(row, 5))


class Hl7Server:
    """python-hl7's MLLP server in a thread. It keeps its port and its messages across `stop` and `start`.

    `answer` is an ACK code, "stall" or "hang-up", or a function from the parsed message to one of these.
    `messages` has all that came, parsed, `payloads` the same as bytes, and `accepted` those answered AA or CA.
    """

    def __init__(self, port=None, answer="AA", tls=None):
        self.port = port or free_port()
        self.url = f"{'mllps' if tls else 'mllp'}://127.0.0.1:{self.port}"
        self.answer = answer
        self.messages, self.payloads, self.accepted = [], [], []
        self.connections = 0
        self._tls = tls
        self._thread = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._writers = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._call(
            hl7.mllp.start_hl7_server(self._serve, "127.0.0.1", self.port, encoding="utf-8", ssl=self._tls)
        )
        return self

    def stop(self):
        """Open connections go too, as in a crash."""
        if self._thread:
            self._call(self._shut_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _shut_down(self):
        self._loop.remove_reader(self._server.sockets[0])
        for _ in range(10):  # a connection that was just accepted takes a few turns to reach `_serve`, and to end
            await asyncio.sleep(0)
            for writer in list(self._writers):
                writer.transport.abort()
        self._server.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        self._writers.add(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                payload = await reader.readblock()
                message = parse(payload)
                answer = self.answer(message) if callable(self.answer) else self.answer
                self.payloads.append(payload)
                self.messages.append(message)
                if answer in ("AA", "CA"):
                    self.accepted.append(message)
                if answer == "hang-up":
                    break
                if answer != "stall":
                    writer.writemessage(message.create_ack(answer))
        self._writers.discard(writer)
        writer.transport.abort()
