import asyncio
import gzip
from types import SimpleNamespace

import pytest
from aiohttp import web

from adapter.delivery.contract import Verdict
from tests.support.fhir_samples import encode, resources, vitals
from tests.support.waiting import eventually, free_port

ACCEPTED, UNAVAILABLE, REJECTED = Verdict.ACCEPTED, Verdict.UNAVAILABLE, Verdict.REJECTED
PAYLOAD = encode(vitals(hr=70, spo2=97, rr=12))
COMPLAINT = {"resourceType": "OperationOutcome", "issue": [{"code": "invalid", "diagnostics": "M000123 has left"}]}


async def stall(request):
    await asyncio.Event().wait()


async def test_the_payload_goes_out_as_it_is(peer, sender_to):
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.answer) == (ACCEPTED, "HTTP 200, entries 201 201 201")
    [request] = peer.requests
    assert request.body == PAYLOAD
    assert request.headers["Content-Type"].startswith("application/fhir+json")


@pytest.mark.parametrize(
    ("status", "verdict", "may_be_stored"),
    [
        *((status, REJECTED, False) for status in (400, 422)),
        *((status, UNAVAILABLE, False) for status in (301, 307, 401, 403, 404, 405, 415, 429)),
        *((status, UNAVAILABLE, True) for status in (303, 408, 409, 500, 503, 504)),
        (412, REJECTED, True),
    ],
)
async def test_the_status_of_the_request_decides_the_verdict(peer, sender_to, status, verdict, may_be_stored):
    peer.answer(COMPLAINT, status, {"Location": "/elsewhere"})
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (verdict, str(status), may_be_stored)
    assert outcome.reason == "invalid: M000123 has left"
    assert "M000123" not in outcome.cause
    assert peer.paths == ["/r4"]


@pytest.mark.parametrize(
    ("statuses", "verdict", "code", "may_be_stored"),
    [
        (["200 OK", "201", 201], ACCEPTED, "200", True),
        (["201", "422 Unprocessable Entity", "201"], REJECTED, "422", True),
        (["403", "400", "400"], REJECTED, "403", False),
        (["400", "429", "201"], UNAVAILABLE, "429", True),
        (["429", "429", "429"], UNAVAILABLE, "429", False),
        (["400", "400", "500"], UNAVAILABLE, "500", True),
        (["201", "201"], UNAVAILABLE, "", True),
        (["201", "201", "201", "201"], UNAVAILABLE, "", True),
        (["201", "Created", "201"], UNAVAILABLE, "", True),
        (["201", "2010", "201"], UNAVAILABLE, "", True),
    ],
)
async def test_the_statuses_of_the_entries_decide_the_verdict(peer, sender_to, statuses, verdict, code, may_be_stored):
    peer.answer_entries(*statuses)
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (verdict, code, may_be_stored)


async def test_a_content_error_keeps_its_operation_outcome(peer, sender_to):
    peer.answer_entries({"status": "201", "outcome": 7}, {"status": "400", "outcome": COMPLAINT}, "201")
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert outcome.reason == "invalid: M000123 has left"
    assert outcome.cause == "HTTP 400 for an entry: the server refused the content"


@pytest.mark.parametrize(
    "body", [b"", b"<html>Sign in</html>", b"\xff\xfe", b'{"x":' + b"[" * 100_000, PAYLOAD], ids=lambda body: body[:9]
)
async def test_a_200_that_is_no_batch_response_is_no_success(peer, sender_to, body):
    peer.script.append(lambda request: web.Response(body=body))
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored) == (UNAVAILABLE, True)


async def test_an_answer_past_the_limit_is_refused_even_if_compressed(peer, sender_to):
    peer.script.append(lambda _: web.Response(body=gzip.compress(b" " * 2**22), headers={"Content-Encoding": "gzip"}))
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.cause) == (UNAVAILABLE, "the answer is longer than 1048576 bytes")


@pytest.mark.parametrize(
    ("wanted", "wait_ms"),
    [
        ("7", 7000),
        ("Sun, 06 Nov 1994 08:50:07 GMT", 30_000),
        ("Sunday, 06-Nov-94 08:49:00 GMT", 0),
        ("9" * 400, 300_000),
        ("Sun, 06 Nov 99999 08:50:07 GMT", 0),
        ("-1", 0),
        ("nan", 0),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_retry_after_is_read_on_the_servers_clock_and_bounded(peer, sender_to, wanted, wait_ms):
    headers = {"Retry-After": wanted, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    peer.answer(status=429, headers=headers)
    peer.answer_entries("201", "429", "429", headers=headers)
    sender = sender_to(peer)
    assert [(await sender.send("1", PAYLOAD)).retry_after_ms for _ in range(2)] == [wait_ms, wait_ms]


async def test_413_halves_the_bundle_until_it_fits(peer, sender_to):
    peer.answer(status=413)
    peer.answer_entries("201")
    peer.answer(status=413)
    assert (await sender_to(peer).send("1", PAYLOAD)).verdict is ACCEPTED
    sent = [resources(request.body) for request in peer.requests]
    assert sent[1] + sent[3] + sent[4] == resources(PAYLOAD)


async def test_an_entry_too_large_alone_does_not_hold_back_the_others(peer, sender_to):
    peer.answer(status=413)
    peer.answer(status=413)
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (REJECTED, "413", True)
    assert outcome.answer == "HTTP 413; HTTP 200, entries 201 201"


async def test_an_outage_between_parts_ends_the_attempt(peer, sender_to):
    peer.answer_entries("201")
    peer.answer(status=429)
    outcome = await sender_to(peer, max_entries=1).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored, len(peer.requests)) == (UNAVAILABLE, True, 2)


async def test_a_dead_server_certainly_has_nothing(sender_to):
    sender = sender_to(SimpleNamespace(url=f"http://127.0.0.1:{free_port()}"))
    for outcome in (await sender.connect(), await sender.send("1", PAYLOAD)):
        assert (outcome.verdict, outcome.may_be_stored) == (UNAVAILABLE, False)
        assert outcome.cause == "cannot connect: Connection refused"


async def test_a_silent_server_may_have_the_message_but_not_from_a_probe(peer, sender_to):
    peer.script += [stall, stall]
    sender = sender_to(peer, ack_timeout="100ms")
    sent, probed = await sender.send("1", PAYLOAD), await sender.connect()
    assert (sent.verdict, sent.cause, sent.may_be_stored) == (UNAVAILABLE, "no answer within 100 ms", True)
    assert (probed.verdict, probed.may_be_stored) == (UNAVAILABLE, False)


async def test_connect_probes_only_at_first_use_and_after_a_failure(peer, sender_to):
    sender = sender_to(peer)
    assert [await sender.connect(), await sender.connect()] == [None, None]
    await sender.send("1", PAYLOAD)
    assert await sender.connect() is None
    peer.answer(status=503)
    peer.answer(status=503)
    await sender.send("2", PAYLOAD)
    down = await sender.connect()
    assert (down.verdict, down.may_be_stored) == (UNAVAILABLE, False)
    assert await sender.connect() is None
    assert peer.paths == ["/r4/metadata", "/r4", "/r4", "/r4/metadata", "/r4/metadata"]


@pytest.mark.parametrize("status", [200, 302, 400, 403, 404, 405, 500, 501])
async def test_a_server_needs_no_metadata_page(peer, sender_to, status):
    peer.answer("x" * 2**21, status)
    assert await sender_to(peer).connect() is None


async def test_a_cancelled_attempt_hangs_up_before_the_next(peer, sender_to):
    waiting = []
    peer.script.append(lambda request: waiting.append(request) or stall(request))
    sender = sender_to(peer)
    attempt = asyncio.create_task(sender.send("1", PAYLOAD))
    await eventually(lambda: waiting)
    attempt.cancel()
    await eventually(lambda: attempt.cancelled() and waiting[0].transport is None)
    assert await sender.connect() is None
    assert (await sender.send("1", PAYLOAD)).verdict is ACCEPTED
    assert peer.paths == ["/r4", "/r4/metadata", "/r4"]


@pytest.mark.parametrize(
    "reply", [b"\x0bMSH|M000123\x1c\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", b""]
)
async def test_a_peer_that_breaks_http_is_an_outage(peer, sender_to, reply):
    def answer(request):
        request.transport.write(reply)
        request.transport.close()
        return web.Response()

    peer.script.append(answer)
    outcome = await sender_to(peer).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored) == (UNAVAILABLE, True)
    assert "M000123" not in outcome.cause
