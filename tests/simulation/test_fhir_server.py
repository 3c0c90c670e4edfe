import aiohttp
import pytest

from adapter.core.entities import Patient
from adapter.delivery.contract import Verdict
from adapter.simulation.fhir_server import FhirServer
from tests.support.fhir_samples import ENVELOPE, SYSTEM, destination, encode, encoder, vitals


@pytest.fixture
def heard():
    return []


@pytest.fixture
async def server(heard):
    server = FhirServer(heard.append)
    await server.start()
    yield server
    await server.stop()


async def test_it_stores_once_across_a_restart_and_takes_a_withdrawal(server, heard):
    patient = Patient("a|b,c\\")
    reference = server.add_patient(SYSTEM, patient.id)
    payload = encode(vitals(hr=70, patient=patient))
    sender = destination(server.url).make_sender(None)
    verdicts = [(await sender.send("1", payload)).verdict]
    await server.stop()
    verdicts.append((await sender.send("1", payload)).verdict)
    await server.start()
    for message in (payload, encode(vitals(hr=70)), encoder().withdraw(payload, ENVELOPE)):
        verdicts.append((await sender.send("1", message)).verdict)
    await sender.close()
    assert verdicts == [Verdict.ACCEPTED, Verdict.UNAVAILABLE, Verdict.ACCEPTED, Verdict.REJECTED, Verdict.ACCEPTED]
    assert [each["status"] for each in heard] == ["preliminary", "entered-in-error"]
    assert [each["subject"]["reference"] for each in server.observations] == [reference]
    assert server.repeats == 1


async def test_it_refuses_what_it_does_not_understand(server):
    plain_create = {"resource": {"resourceType": "Observation"}, "request": {"method": "POST", "url": "Observation"}}
    batch = {"resourceType": "Bundle", "type": "batch", "entry": [plain_create, 7]}
    async with aiohttp.ClientSession() as session:
        assert (await session.post(server.url, data=b"{")).status == 400
        answer = await (await session.post(server.url, json=batch)).json()
    assert [entry["response"]["status"] for entry in answer["entry"]] == ["400 Bad Request"] * 2
    assert not server.observations
