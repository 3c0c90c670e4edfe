import json
import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.core.settings import parse_section
from adapter.delivery.contract import Listener, Verdict
from adapter.destinations.json.destination import JsonDestination
from tests.support.fhir_samples import ENVELOPE, alert, reading, vitals
from tests.support.mosquitto import Mosquitto
from tests.support.needs import ROOT
from tests.support.waiting import eventually, free_port

PATIENT = Patient("M1", other_ids=(("N9", "STATE", "NI"),), family="Sample", birth_date="19700101", visit="V1")


def destination(url="https://pager.example/hook", **keys):
    return parse_section(JsonDestination, {"format": "json", "url": url} | keys, Path("site.toml"))


def encode(entity, **keys):
    return destination(**keys).make_encoder("GENERAL").encode(entity, ENVELOPE)


def test_the_manual_shows_a_real_message():
    [shown] = re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs/json.md").read_text())
    assert json.loads(encode(vitals(spo2=97))) == json.loads(shown)


def test_nothing_but_the_id_is_said_of_a_patient_unless_asked_for():
    def told(*details):
        return json.loads(encode(vitals(hr=70, patient=PATIENT), patient_details=details))["patient"]

    assert told() == {"id": "M1", "authority": "GENERAL"}
    assert told("name", "visit") == told() | {"family": "Sample", "visit": "V1"}
    assert json.loads(encode(vitals(hr=70, patient=None)))["patient"] is None


def test_text_settings_and_events_say_what_they_are():
    mode, temp = json.loads(encode(vitals(vent_mode='P"CV', temp=36.8)))["observations"]
    assert [(it["value"], it["unit"], it["setting"]) for it in (mode, temp)] == [
        ('P"CV', None, True),
        (36.8, "Cel", False),
    ]
    event = json.loads(encode(alert(reading("spo2", 86))))
    assert (event["type"], event["event"]["priority"]) == ("event", "medium")
    assert event["text"] == "ICU 07: Patient alert, start: SpO2 low; SpO2 86 %"


def test_a_withdrawal_names_its_message_and_repeats_no_value():
    encoder = destination().make_encoder("GENERAL")
    payload = encoder.withdraw(encode(alert(reading("spo2", 86))), replace(ENVELOPE, message_id="MESSAGE2"))
    encoder.validate(payload)
    message = json.loads(payload)
    assert (message["type"], message["id"], message["withdraws"]) == ("withdrawal", "MESSAGE2", "MESSAGE1")
    assert not {"event"} & message.keys() | set(message["observations"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "mllp://engine:1"}, "for a webhook, or"),
        ({"url": "mqtt://broker"}, "needs a topic"),
        ({"url": "mqtt://u:p@broker", "topic": "a"}, "keys of their own"),
        ({"url": "mqtt://broker", "topic": "a/#"}, "no \\+ or #"),
        ({"url": "mqtt://broker", "topic": "a/{bedd}"}, "did you mean 'bed'"),
        ({"url": "mqtt://broker", "topic": "a", "tls": {"ca_file": "x"}}, "mqtts://"),
        ({"url": "mqtt://broker", "topic": "a", "auth": {"type": "bearer", "token_file": "t"}}, "username and"),
        ({"topic": "a"}, "only to a broker"),
        ({"url": "http://pager.example", "auth": {"type": "bearer", "token_file": "t"}}, "https:// only"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(UsageError, match=message):
        destination(**keys)


@pytest.fixture
def sender(cleanup):
    def make(url, **keys):
        made = destination(url, **keys).make_sender(Listener())
        cleanup.push_async_callback(made.close)
        return made

    return make


async def test_a_webhook_gets_the_bytes_with_their_id_and_token_and_no_other_request(peer, sender, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    ours = sender(f"{peer.url}?key=1", auth={"type": "bearer", "token_file": str(tmp_path / "token")})
    assert (await ours.connect(), peer.requests) == (None, [])
    for status in (503, 400, 202):
        peer.answer("x" * 5000, status)
    outcomes = [await ours.send("MESSAGE1", encode(vitals(hr=70))) for _ in range(3)]
    assert [it.verdict for it in outcomes] == [Verdict.UNAVAILABLE, Verdict.REJECTED, Verdict.ACCEPTED]
    assert {(it.body, it.headers["Idempotency-Key"], it.headers["Authorization"]) for it in peer.requests} == {
        (encode(vitals(hr=70)), "MESSAGE1", "Bearer secret")
    }


@pytest.mark.parametrize(("scheme", "keys"), [("http", {}), ("mqtt", {"topic": "a"})])
async def test_a_closed_port_is_an_outage_with_nothing_stored(sender, scheme, keys):
    outcome = await sender(f"{scheme}://127.0.0.1:{free_port()}", **keys).connect()
    assert (outcome.verdict, outcome.may_be_stored, "refused" in outcome.cause) == (Verdict.UNAVAILABLE, False, True)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_a_broker_gets_each_message_on_its_topic_also_after_a_restart(cleanup, sender, tmp_path, version):
    broker = cleanup.enter_context(Mosquitto(tmp_path))
    ours = sender(broker.url, topic="{bed.1}/{bed.2}/{type}/{priority}", mqtt_version=version)
    assert await ours.connect() is None
    broker.stop()
    odd, event = encode(replace(vitals(hr=70), bed="$A/B+^#")), encode(alert())
    assert (await ours.send("1", odd)).verdict is Verdict.UNAVAILABLE
    received = broker.start().subscribe(cleanup)
    assert [(await ours.send("1", it)).verdict for it in (odd, event)] == [Verdict.ACCEPTED] * 2
    await eventually(lambda: len(received) == 2)
    assert received == [("%24A%2FB%2B/%23/vitals/none", 1, False, odd), ("ICU/07/event/medium", 1, False, event)]


async def test_without_a_puback_a_message_is_not_delivered(cleanup, sender, tmp_path):
    broker = cleanup.enter_context(Mosquitto(tmp_path))
    ours = sender(broker.url, topic="a", ack_timeout="50ms")
    await ours.connect()
    broker.process.send_signal(signal.SIGSTOP)
    cleanup.callback(broker.process.send_signal, signal.SIGCONT)
    outcome = await ours.send("1", encode(vitals(hr=70)))
    assert (outcome.verdict, outcome.may_be_stored, "no PUBACK" in outcome.cause) == (Verdict.UNAVAILABLE, True, True)


async def test_a_refused_login_or_topic_is_named(cleanup, sender, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite allowed\n")
    closed = cleanup.enter_context(Mosquitto(tmp_path / "closed", settings=["allow_anonymous false"]))
    strict = cleanup.enter_context(Mosquitto(tmp_path, settings=["allow_anonymous true", f"acl_file {tmp_path}/acl"]))
    refusal = await sender(closed.url, topic="a").connect()
    assert "refused the login" in refusal.cause and refusal.login_refused
    outcome = await sender(strict.url, topic="other", mqtt_version=5).send("1", encode(vitals(hr=70)))
    assert (outcome.verdict, outcome.cause.endswith("Not authorized")) == (Verdict.UNAVAILABLE, True)
