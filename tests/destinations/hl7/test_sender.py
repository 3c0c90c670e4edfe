import asyncio
import socket
import ssl
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import pytest
import trustme

from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.hl7 import sender as mllp
from adapter.destinations.hl7.connection import FREE_BYTES, READ_SIZE
from adapter.destinations.hl7.failover import RETURN_AFTER_S, FailoverSender
from adapter.destinations.hl7.settings import ACK_LIMIT
from tests.destinations.hl7.samples import ENVELOPE, destination, encode, vitals
from tests.support.hl7 import Hl7Server, parse, readings
from tests.support.waiting import eventually, free_port

HANG_UP = None


def ack(code, message_id, rest=""):
    return f"\x0bMSH|^~\\&|||||20260301||ACK|1|P|2.6\rMSA|{code}|{message_id}{rest}\r\x1c\r".encode()


def payload(message_id):
    return encode(vitals(), replace(ENVELOPE, message_id=message_id))


class Sender:
    """A sender, and all that it told its listener."""

    def __init__(self, url, **keys):
        self.strays, self.late = 0, []
        self.sender = destination(url=url, **keys).make_sender(self)

    def stray_answer(self):
        self.strays += 1

    def on_standby(self, cause):
        self.standby = cause

    def late_rejection(self, message_id, outcome):
        self.late.append((message_id, outcome))

    async def send(self, message_id):
        return await self.sender.send(message_id, payload(message_id))

    async def verdicts(self, *message_ids):
        return [(await self.send(message_id)).verdict for message_id in message_ids]


class Scripted:
    """A receiver that answers each message with the next list of writes, byte for byte."""

    def __init__(self, replies):
        self.replies = iter(replies)
        self.links = []
        """For each connection, the ids that came over it."""
        self.closed = 0

    async def serve(self, reader, writer):
        self.links.append(ids := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                ids.append(parse((await reader.readuntil(b"\x1c\r"))[1:-2])["MSH.F10"])
                for piece in next(self.replies):
                    if piece is HANG_UP:
                        raise ConnectionError
                    writer.write(piece)
                    await asyncio.sleep(0.001)  # so that each piece is a read of its own
        writer.close()
        self.closed += 1


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def sender(stack):
    def make(url, **keys):
        made = Sender(url, **keys)
        stack.push_async_callback(made.sender.close)
        return made

    return make


@pytest.fixture
def script(stack, sender):
    async def start(*replies, **keys):
        peer = Scripted(replies)
        server = await asyncio.start_server(peer.serve, "127.0.0.1", 0)
        stack.callback(server.close)
        stack.push_async_callback(eventually, lambda: peer.closed == len(peer.links))
        return sender(f"mllp://127.0.0.1:{server.sockets[0].getsockname()[1]}", **keys), peer

    return start


@pytest.fixture
def server():
    with Hl7Server() as server:
        yield server


async def test_python_hl7_receives_the_values_over_one_connection(sender, server):
    ours = sender(server.url)
    assert await ours.sender.connect() is None
    assert await ours.verdicts("A", "B") == [Verdict.ACCEPTED] * 2
    assert [readings(message) for message in server.messages] == [{"150456": 97, "149530": 72}] * 2
    assert (server.connections, ours.strays) == (1, 0)


async def test_a_rejection_leaves_the_connection_usable(sender, server):
    ours = sender(server.url)
    server.answer = lambda message: "AE" if message["MSH.F10"] == "BAD" else "AA"
    refusal = await ours.send("BAD")
    assert (refusal.verdict, refusal.code, refusal.may_be_stored) == (Verdict.REJECTED, "AE", False)
    assert (await ours.verdicts("GOOD"), server.connections) == ([Verdict.ACCEPTED], 1)


async def test_a_closed_port_is_named(sender):
    port = free_port()
    ours = sender(f"mllp://127.0.0.1:{port}")
    expected = Outcome(Verdict.UNAVAILABLE, f"connection refused by 127.0.0.1:{port}", may_be_stored=False)
    assert await ours.sender.connect() == await ours.send("A") == expected


async def test_after_a_timeout_the_same_bytes_go_over_a_new_connection(sender, server):
    ours = sender(server.url, ack_timeout="50ms")
    server.answer = "stall"
    assert await ours.send("A") == Outcome(Verdict.UNAVAILABLE, f"no ACK from 127.0.0.1:{server.port} within 50 ms")
    await ours.send("A")
    await eventually(lambda: len(server.payloads) == 2)
    assert (server.payloads, server.connections) == ([payload("A")] * 2, 2)


async def test_each_message_has_the_whole_timeout_and_no_more(script, monkeypatch):
    loop, skipped_s = asyncio.get_running_loop(), [0]
    ours, _ = await script([ack("AA", "A")], [], ack_timeout="100s")
    real_time = loop.time
    monkeypatch.setattr(loop, "time", lambda: real_time() + skipped_s[0])
    await ours.send("A")
    skipped_s[0] = 90
    second, is_done_at = asyncio.create_task(ours.send("B")), {}
    for skipped_s[0] in (90, 110, 180, 191):
        for _ in range(5):
            await asyncio.sleep(0)
        is_done_at[skipped_s[0]] = second.done()
    assert is_done_at == {90: False, 110: False, 180: False, 191: True}
    assert second.result().cause.startswith("no ACK")


async def test_an_answer_to_another_message_settles_nothing(script):
    ours, _ = await script([ack("AA", "OLD"), ack("AE", "A")], [ack("AA", "A"), ack("AE", "OLD"), ack("AA", "B")])
    assert await ours.verdicts("A", "B") == [Verdict.REJECTED, Verdict.ACCEPTED]
    assert (ours.strays, ours.late) == (3, [])


@pytest.mark.parametrize(
    ("code", "trusted", "verdict"),
    [("AR", False, Verdict.REJECTED), ("AA", False, Verdict.UNAVAILABLE), ("AA", True, Verdict.ACCEPTED)],
)
async def test_an_ack_without_an_id_accepts_only_by_a_setting(script, code, trusted, verdict):
    ours, _ = await script([ack(code, ""), HANG_UP], trust_ack_without_id=trusted)
    assert await ours.verdicts("A") == [verdict]


async def test_a_second_ack_without_an_id_cannot_accept_the_next_message(script):
    ours, _ = await script([ack("CA", ""), ack("AA", "")], [HANG_UP], trust_ack_without_id=True)
    assert await ours.verdicts("A", "B") == [Verdict.ACCEPTED, Verdict.UNAVAILABLE]


async def test_an_ack_may_come_byte_by_byte_and_padded(script):
    text = b"\0\0" + ack("AE", "A", "|Zoë").replace(b"\rMSA", b"\r\nMSA") + b"\0\0"
    ours, _ = await script([bytes([byte]) for byte in text], [ack("AA", "B")])
    assert (await ours.send("A")).reason == "Zoë"
    assert await ours.verdicts("B") == [Verdict.ACCEPTED]


@pytest.mark.parametrize(
    ("reply", "keys", "cause"),
    [
        ([b"\x0bthanks\x1c\r"], {}, "not an HL7 acknowledgement"),
        ([ack("AA", "A", "|" + "x" * ACK_LIMIT)], {}, f"more than {ACK_LIMIT} bytes"),
        ([ack("AA", "A")[:-2], HANG_UP], {}, "closed the connection without an ACK"),
        ([b"\x0b", *[b"x"] * 400], {"ack_timeout": "300ms"}, "bytes came, but no whole MLLP frame"),
    ],
    ids=["not HL7", "too long", "cut off", "endless"],
)
async def test_an_answer_that_cannot_be_read_is_never_a_success(script, reply, keys, cause):
    ours, peer = await script(reply, **keys)
    outcome = await ours.send("A")
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (Verdict.UNAVAILABLE, "", True)
    assert cause in outcome.cause
    await eventually(lambda: peer.closed)


async def test_the_socket_keeps_alive_and_does_not_delay(sender, server):
    ours = sender(server.url)
    await ours.sender.connect()
    raw = ours.sender._connection._transport.get_extra_info("socket")
    assert raw.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert raw.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert raw.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 15


async def test_a_restart_of_the_engine_between_messages_costs_no_attempt(sender, server):
    ours = sender(server.url)
    await ours.send("A")
    server.stop()
    server.start()
    assert await ours.verdicts("B") == [Verdict.ACCEPTED]
    assert server.payloads == [payload("A"), payload("B")]


async def test_an_engine_that_closes_after_every_ack_is_no_outage(script):
    ours, peer = await script(*([ack("AA", name), HANG_UP] for name in "ABC"))
    assert await ours.verdicts(*"ABC") == [Verdict.ACCEPTED] * 3
    assert peer.links == [["A"], ["B"], ["C"]]


async def test_a_hang_up_is_followed_by_one_more_try_at_most(script):
    ours, peer = await script([ack("AA", "A")], [HANG_UP], [HANG_UP], [HANG_UP])
    assert await ours.verdicts(*"ABB") == [Verdict.ACCEPTED, Verdict.UNAVAILABLE, Verdict.UNAVAILABLE]
    assert peer.links == [["A", "B"], ["B"], ["B"]]


async def test_a_refusal_of_the_second_try_does_not_speak_for_the_first(script):
    ours, _ = await script([ack("AA", "A")], [HANG_UP], [ack("AE", "B")])
    await ours.send("A")
    outcome = await ours.send("B")
    assert (outcome.verdict, outcome.may_be_stored) == (Verdict.REJECTED, True)


async def test_connect_per_message_opens_a_connection_for_each(script):
    ours, peer = await script([ack("AA", "A")], [ack("AA", "B")], connect_per_message=True)
    assert await ours.verdicts("A", "B") == [Verdict.ACCEPTED] * 2
    await eventually(lambda: peer.closed == 2)
    assert peer.links == [["A"], ["B"]]


async def test_a_second_answer_is_tied_to_its_own_message(script):
    ours, _ = await script(
        [ack("CA", "A")],
        [ack("AE", "A", "|no such bed"), ack("CA", "B")],
        [ack("AA", "B"), ack("CE", "C")],
    )
    assert await ours.verdicts(*"ABC") == [Verdict.ACCEPTED, Verdict.ACCEPTED, Verdict.REJECTED]
    [(message_id, late)] = ours.late
    assert (message_id, late.code, late.reason, ours.strays) == ("A", "AE", "no such bed", 0)


async def test_a_refusal_in_the_same_read_is_heard_after_the_acceptance(script):
    ours, _ = await script([ack("CA", "A") + ack("AE", "A")])
    assert (await ours.verdicts("A"), ours.late) == ([Verdict.ACCEPTED], [])
    assert (await eventually(lambda: ours.late))[0][0] == "A"


async def test_the_application_ack_can_be_the_one_that_settles(script):
    replies = [ack("CA", "A"), ack("AE", "A")], [ack("CA", "B"), ack("AA", "B")], [ack("CA", "C"), HANG_UP]
    ours, peer = await script(*replies, settled_by="application")
    refused, accepted, unknown = [await ours.send(name) for name in "ABC"]
    assert (refused.code, refused.may_be_stored, accepted.code) == ("AE", True, "AA")
    assert (unknown.verdict, peer.links) == (Verdict.UNAVAILABLE, [["A", "B", "C"]])


async def test_an_engine_that_sends_only_ca_is_named_as_such(script):
    ours, _ = await script([ack("CA", "A")], settled_by="application", ack_timeout="300ms")
    assert "it sent CA, but settled_by" in (await ours.send("A")).cause


async def test_the_memory_of_messages_in_custody_is_bounded(script, monkeypatch):
    monkeypatch.setattr(mllp, "CUSTODY_LIMIT", 1)
    ours, _ = await script([ack("CA", "A")], [ack("CA", "B")], [ack("AE", "A"), ack("AE", "B"), ack("AA", "C")])
    await ours.verdicts(*"ABC")
    assert (ours.strays, [message_id for message_id, _ in ours.late]) == (1, ["B"])


@pytest.mark.parametrize("turns", range(12))
async def test_an_attempt_may_be_cancelled_at_any_await(sender, server, turns):
    ours = sender(server.url)
    server.answer = lambda message: "stall" if message["MSH.F10"] == "A" else "AA"
    attempt = asyncio.create_task(ours.send("A"))
    for _ in range(turns):
        await asyncio.sleep(0)
    attempt.cancel()
    with pytest.raises(asyncio.CancelledError):
        await attempt
    assert await ours.verdicts("B") == [Verdict.ACCEPTED]


async def test_closing_ends_the_attempt_in_flight(script):
    ours, peer = await script([])
    attempt = asyncio.create_task(ours.send("A"))
    await eventually(lambda: peer.links == [["A"]])
    await ours.sender.close()
    assert (await attempt).verdict is Verdict.UNAVAILABLE


@pytest.fixture
def secure(tmp_path):
    """A server that demands a client certificate, and the settings that satisfy it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("gateway.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    with Hl7Server(tls=context) as server:
        yield server, {"ca_file": str(tmp_path / "ca.pem"), "cert_file": str(tmp_path / "client.pem")}


@pytest.mark.parametrize("per_message", [False, True])
async def test_tls_with_a_client_certificate(sender, secure, per_message):
    server, tls = secure
    assert await sender(server.url, tls=tls, connect_per_message=per_message).verdicts(*"AB") == [Verdict.ACCEPTED] * 2
    assert server.payloads == [payload("A"), payload("B")]


async def test_each_tls_mistake_is_named_and_nothing_is_delivered(sender, secure):
    server, tls = secure
    for url, keys, cause in [
        (server.url, {"tls": {"cert_file": tls["cert_file"]}}, "is not trusted: "),
        (server.url.replace("127.0.0.1", "localhost"), {"tls": tls}, "is not trusted: Hostname mismatch"),
        (server.url, {"tls": {"ca_file": tls["ca_file"]}}, "certificate"),
        (server.url.replace("mllps", "mllp"), {}, "it may want TLS"),
    ]:
        outcome = await sender(url, **keys).send("A")
        assert (outcome.verdict, cause in outcome.cause) == (Verdict.UNAVAILABLE, True), outcome.cause
    assert server.payloads == []


async def test_a_handshake_that_stalls_runs_into_the_connect_timeout(sender):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        peer = f"127.0.0.1:{deaf.getsockname()[1]}"
        outcome = await sender(f"mllps://{peer}", connect_timeout="50ms").sender.connect()
    assert outcome.cause == f"no connection to {peer} within 50 ms"


async def test_endless_stray_acks_are_read_slowly_and_the_receiver_is_held_back(stack, sender):
    stray, blocked = ack("AA", "NOBODY"), asyncio.Event()

    async def flood(reader, writer):
        stack.callback(writer.transport.abort)
        while not writer.transport.get_write_buffer_size():
            writer.write(stray * 1000)
            await asyncio.sleep(0)
        blocked.set()

    server = await asyncio.start_server(flood, "127.0.0.1", 0)
    stack.callback(server.close)
    ours = sender(f"mllp://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    await ours.sender.connect()
    await asyncio.wait_for(blocked.wait(), 20)
    await eventually(lambda: ours.strays * len(stray) > FREE_BYTES)
    read = ours.strays
    for _ in range(50):  # without the pause, each turn of the loop would read once
        await asyncio.sleep(0)
    assert (ours.strays - read) * len(stray) < 10 * READ_SIZE


@pytest.fixture
def pair(stack, server):
    """A sender with a standby, on a clock of the test's own."""
    standby, now, told = stack.enter_context(Hl7Server()), [0.0], Sender(server.url)
    settings = destination(url=server.url, fallback_url=standby.url, ack_timeout="1s")
    ours = FailoverSender(*(mllp.MllpSender(settings, it, told) for it in settings.addresses), told, lambda: now[0])
    stack.push_async_callback(ours.close)
    return ours, standby, now, told


def ids(server):
    return [message["MSH.F10"] for message in server.accepted]


async def test_the_standby_takes_over_and_hands_back_with_one_connection_at_a_time(pair, server):
    ours, standby, now, told = pair
    await ours.send("A", payload("A"))
    assert standby.connections == 0
    server.stop()
    while (await ours.send("B", payload("B"))).verdict is not Verdict.ACCEPTED:
        pass
    assert server.url.removeprefix("mllp://") in told.standby
    server.start()
    await ours.send("C", payload("C"))
    now[0] += RETURN_AFTER_S
    await ours.send("D", payload("D"))
    assert (ids(server), ids(standby), told.standby) == (["A", "D"], ["B", "C"], "")
    await eventually(lambda: not standby._writers)


async def test_an_engine_that_connects_but_never_answers_is_left_for_its_standby(pair, server):
    ours, standby, _, _ = pair
    server.answer = "hang-up"
    first = await ours.send("A", payload("A"))
    assert (first.verdict, first.may_be_stored) == (Verdict.UNAVAILABLE, True)
    assert (await ours.send("A", payload("A"))).verdict is Verdict.ACCEPTED
    assert standby.payloads == server.payloads


async def test_a_rejection_is_no_reason_to_turn_to_the_standby(pair, server):
    ours, standby, _, _ = pair
    server.answer = "AE"
    assert [(await ours.send("A", payload("A"))).verdict for _ in range(2)] == [Verdict.REJECTED] * 2
    assert standby.connections == 0


async def test_both_engines_are_named_when_both_are_down(sender):
    ports = free_port(), free_port()
    ours = sender(f"mllp://127.0.0.1:{ports[0]}", fallback_url=f"mllp://127.0.0.1:{ports[1]}")
    cause = (await ours.sender.connect()).cause
    assert all(f"refused by 127.0.0.1:{port}" in cause for port in ports)
