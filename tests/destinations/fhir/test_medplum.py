"""Encoder and sender against a FHIR server that others wrote."""

import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web

from adapter.core.entities import Patient
from adapter.delivery.contract import Verdict
from tests.support.fhir import assert_valid, medplum_server
from tests.support.fhir_samples import ENVELOPE, SYSTEM, alert, encode, encoder, reading, resources, vitals

PAYLOAD = encode(vitals(hr=70, nibp_sys=120, nibp_dia=80))


@pytest.fixture
def server():
    with medplum_server() as server:
        yield server


async def test_a_lost_reply_makes_no_second_observation(server, peer, sender_to):
    async def store_and_hang_up(request):
        await asyncio.to_thread(server.request, "", json.loads(peer.requests[0].body))
        request.transport.abort()
        return web.Response()

    peer.script.append(store_and_hang_up)
    lost = await sender_to(peer).send("1", PAYLOAD)
    assert (lost.verdict, lost.may_be_stored, len(peer.requests)) == (Verdict.UNAVAILABLE, True, 1)
    assert (await sender_to(server).send("1", PAYLOAD)).answer == "HTTP 200, entries 200 200"
    assert len(server.observations()) == 2


async def test_vitals_and_events_land_under_their_own_patient(server, sender_to):
    expected = {name: server.create_patient(SYSTEM, name) for name in ("A", "B", "A&B +%41")}
    server.create_patient("urn:oid:2.999.2", "A")
    sender = sender_to(server, "search")
    assert await sender.connect() is None
    for patient in map(Patient, expected):
        for entity in (vitals(hr=70, patient=patient), alert(reading("spo2", 85), patient=patient)):
            assert (await sender.send("1", encode(entity))).verdict is Verdict.ACCEPTED
    assert (await sender.send("1", encode(vitals(hr=70, patient=Patient("A,B"))))).verdict is Verdict.REJECTED
    stored = server.observations()
    assert len(stored) == 6
    assert all(each["subject"]["reference"] == expected[each["subject"]["identifier"]["value"]] for each in stored)
    assert_valid(stored)


async def test_a_fresh_rendering_adds_only_what_changed(server, sender_to):
    sender = sender_to(server)
    await sender.send("1", encode(vitals(hr=70)))
    outcome = await sender.send("2", encode(vitals(hr=70, rr=12), replace(ENVELOPE, message_id="2")))
    assert (outcome.answer, len(server.observations())) == ("HTTP 200, entries 200 201", 2)


async def test_a_withdrawal_marks_its_own_observations_for_good(server, sender_to):
    reference = server.create_patient(SYSTEM, "M000123")
    sender = sender_to(server, "search")
    withdrawal = encoder().withdraw(PAYLOAD, ENVELOPE)
    for payload in (PAYLOAD, encode(vitals(rr=12)), withdrawal, withdrawal, PAYLOAD):
        assert (await sender.send("1", payload)).verdict is Verdict.ACCEPTED
    stored = server.observations()
    assert sorted((each["code"]["text"], each["status"]) for each in stored) == [
        ("Cuff blood pressure", "entered-in-error"),
        ("Heart rate", "entered-in-error"),
        ("Respiratory rate", "preliminary"),
    ]
    assert {each["subject"]["reference"] for each in stored} == {reference}


async def test_a_withdrawal_does_not_need_its_patient_to_be_found(server, sender_to):
    await sender_to(server).send("1", PAYLOAD)
    await sender_to(server, "search").send("2", encoder().withdraw(PAYLOAD, ENVELOPE))
    assert [each["status"] for each in server.observations()] == ["entered-in-error"] * 2


async def test_duplicates_that_the_server_made_are_reported(server, sender_to):
    for _ in range(2):
        server.request("Observation", resources(PAYLOAD)[0])
    outcome = await sender_to(server).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (Verdict.REJECTED, "412", True)
    assert "Multiple" in outcome.reason
