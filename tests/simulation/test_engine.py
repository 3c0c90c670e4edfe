import asyncio

import hl7.mllp
import pytest

from adapter.simulation.engine import MESSAGE_LIMIT, Answer, Engine
from tests.destinations.hl7.samples import encode, vitals
from tests.support.waiting import eventually

MESSAGE = encode(vitals(bed="Süd^1"), charset="latin-1", receiving_application="ENGINE")


class Bench:
    """The engine, and python-hl7 as its client."""

    def __init__(self):
        self.received = []
        self.engine = Engine(self.received.append)

    async def connect(self):
        self.reader, self.writer = await hl7.mllp.open_hl7_connection("127.0.0.1", self.engine.port)

    async def send(self, payload=MESSAGE):
        self.writer.writeblock(payload)
        return await self.reader.readmessage()


@pytest.fixture
async def bench():
    bench = Bench()
    await bench.engine.start()
    await bench.connect()
    yield bench
    bench.writer.close()
    await bench.engine.stop()


async def test_it_reports_and_acknowledges_a_message(bench):
    ack = await bench.send()
    assert [ack[place] for place in ("MSA.F1", "MSA.F2", "MSH.F3", "MSH.F5")] == [
        "AA",
        "MESSAGE1",
        "ENGINE",
        "vitalgate",
    ]
    [message] = bench.received
    assert (message.payload, message.message_id, message.accepted) == (MESSAGE, "MESSAGE1", True)
    assert message.segments[2] == "PV1|1|I|Süd^1"


async def test_it_can_reject_each_nth_message(bench):
    bench.engine.answer, bench.engine.every = Answer.AE, 2
    assert [(await bench.send())["MSA.F1"] for _ in range(4)] == ["AA", "AE", "AA", "AE"]
    assert [message.accepted for message in bench.received] == [True, False, True, False]


async def test_it_can_stall_and_answer_late(bench):
    bench.engine.answer = Answer.STALL
    bench.writer.writeblock(MESSAGE)
    await eventually(lambda: bench.received)
    bench.engine.answer, bench.engine.delay_ms = Answer.AE, 100_000
    bench.writer.writeblock(MESSAGE)
    await eventually(lambda: len(bench.received) == 2)
    bench.engine.answer, bench.engine.delay_ms = Answer.CA, 1
    assert (await bench.send())["MSA.F1"] == "CA"


@pytest.mark.parametrize(("answer", "size"), [(Answer.HANG_UP, 0), (Answer.AA, MESSAGE_LIMIT)])
async def test_it_hangs_up_on_request_and_on_an_endless_frame(bench, answer, size):
    bench.engine.answer = answer
    with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
        await bench.send(MESSAGE + b"x" * size)


async def test_it_refuses_what_is_not_hl7(bench):
    assert str((await bench.send(b"hello \xff")).segment("MSA")) == "MSA|AR||no MSH-10 found"
    assert bench.received[0].segments == ["hello \\xff"]


async def test_a_stop_drops_connections_and_a_start_keeps_the_port(bench):
    await bench.send()
    url = bench.engine.url
    await bench.engine.stop()
    assert await bench.reader.read() == b""
    bench.writer.close()
    with pytest.raises(ConnectionRefusedError):
        await bench.connect()
    await bench.engine.start()
    await bench.connect()
    assert ((await bench.send())["MSA.F1"], bench.engine.url) == ("AA", url)
