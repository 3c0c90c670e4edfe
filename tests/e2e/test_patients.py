"""The real process, between an ADT feed, Mosquitto and receivers that we did not write."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support import fhir
from tests.support.adt import PERSONAL, AdtFeed, heart_rates, patient_of
from tests.support.hl7 import assert_valid, field
from tests.support.process import ward_config
from tests.support.waiting import wait_for

EVERY_SAMPLE = 'min_interval = "0s"\nretry.max_wait = "100ms"\nsend = ["vitals"]\n'
SYSTEM = "urn:oid:2.999.1"


@pytest.fixture
def feed():
    return AdtFeed()


@pytest.fixture
def t0():
    """An hour ago, so that all the tests' readings are a backlog."""
    return int(time.time()) - 3600


@pytest.fixture(autouse=True)
def no_patient_data_in_the_log(vitalgate):
    yield
    assert not [word for word in PERSONAL if word in vitalgate.log]
    assert "Traceback" not in vitalgate.log


def iso(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def start(vitalgate):
    vitalgate.start().wait_until_subscribed()
    wait_for(lambda: vitalgate.status()["adt"]["state"] in ("listening", "off"))


def measure(broker, t0, *seconds, bed="07"):
    """The heart rate tells the time: 60 and the second."""
    broker.publish(f"icu/{bed}/vitals", *({"time": t0 + second, "hr": 60 + second} for second in seconds))


def wait_until(vitalgate, name="engine", **counts):
    wait_for(lambda: counts.items() <= vitalgate.destination(name).items())


def test_a_transfer_during_an_outage_leaves_each_reading_with_its_patient(vitalgate, broker, engine, feed, t0):
    start(vitalgate.configure(ward_config(broker.url, engine.url, EVERY_SAMPLE + feed.config)))
    feed.send("A01", "MRN-A", "ICU^07", t0)
    measure(broker, t0, 1)
    wait_until(vitalgate, delivered=1)

    engine.stop()
    measure(broker, t0, 9)
    wait_until(vitalgate, state="down")
    measure(broker, t0, 10, 19, 20)
    wait_until(vitalgate, queued=4)
    feed.send("A02", "MRN-A", "ICU^08", t0 + 10)
    vitalgate.kill()
    measure(broker, t0, 21)
    measure(broker, t0, 5, 15, bed="08")
    start(vitalgate)
    feed.send("A01", "MRN-B", "ICU^07", t0 + 20)
    wait_until(vitalgate, queued=7)

    engine.start()
    wait_until(vitalgate, queued=0)
    at_07 = ["61 MRN-A", "69 MRN-A", "70 None", "79 None", "80 MRN-B", "81 MRN-B"]
    assert heart_rates(engine.accepted) == [*at_07, "65 None", "75 MRN-A"]
    assert vitalgate.ask("misplaced") == []
    assert not [word for word in PERSONAL if word in json.dumps(vitalgate.status())]


def test_beds_are_assigned_by_hand_whether_or_not_the_daemon_runs(vitalgate, broker, engine, t0, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "night-nurse")
    vitalgate.configure(ward_config(broker.url, engine.url, EVERY_SAMPLE + '[patients]\nid_type = "PI"'))
    vitalgate.run("patient", "assign", "ICU^07", "MRN-A", "--since", iso(t0))
    start(vitalgate)
    moved = vitalgate.run("patient", "assign", "ICU^08", "MRN-A", "--since", iso(t0 + 10))
    assert "ICU^07: released" in moved
    measure(broker, t0, 9, 10)
    wait_until(vitalgate, delivered=2)
    assert heart_rates(engine.accepted) == ["69 MRN-A", "70 None"]
    assert field(engine.accepted[0].segment("PID"), 3) == "MRN-A^^^GENERAL^PI"
    (stay,) = json.loads(vitalgate.run("patient", "list", "--json"))
    since = iso(t0 + 10).replace("T", " ")
    assert list(stay.values()) == ["ICU^08", "MRN-A", since, None, "operator", "night-nurse"]

    in_an_hour = iso(time.time() + 3600)
    assert "future" in vitalgate.run("patient", "release", "ICU^08", "--since", in_an_hour, expect=2)
    assert "12 hours" in vitalgate.run("patient", "release", "ICU^08", "--since", in_an_hour[11:16], expect=2)
    vitalgate.stop()
    vitalgate.run("patient", "release", "ICU^08")
    assert "MRN-A" not in vitalgate.run("patient", "list")
    changes = [line.split() for line in vitalgate.run("patient", "history").splitlines()[1:]]
    assert [change[4:] for change in changes] == [
        ["assign", "ICU^07", "MRN-A", "operator", "night-nurse"],
        ["assign", "ICU^08", "MRN-A", "operator", "night-nurse"],
        ["release", "ICU^08", "-", "operator", "night-nurse"],
    ]
    recorded, effective = (datetime.fromisoformat(" ".join(changes[0][n : n + 2])).timestamp() for n in (0, 2))
    assert effective == t0 and t0 + 3600 <= recorded <= time.time()


def test_readings_of_an_empty_bed_are_sent_held_or_dropped(vitalgate, broker, engine, feed, t0):
    others = "".join(
        f'[destinations.{name}]\nformat = "hl7-pcd"\nurl = "{engine.url}"\nunassigned = "{name}"\n{EVERY_SAMPLE}'
        for name in ("hold", "drop")
    )
    start(vitalgate.configure(ward_config(broker.url, engine.url, EVERY_SAMPLE + others + feed.config)))
    measure(broker, t0, 1, 2)
    wait_until(vitalgate, delivered=2)
    feed.send("A01", "MRN-A", "ICU^07", t0 + 2)
    wait_until(vitalgate, "hold", delivered=1, held=1)
    wait_until(vitalgate, "drop", delivered=0, discarded=2)
    assert heart_rates(engine.accepted) == ["61 None", "62 None", "62 MRN-A"]

    feed.send("A01", "MRN-B", "ICU^07", t0 + 10)
    feed.send("A01", "MRN-C", "ICU^07", t0 + 10)
    measure(broker, t0, 11)
    wait_until(vitalgate, delivered=3)
    assert heart_rates(engine.accepted)[3:] == ["71 None"]
    why = "bed ICU^07 is unassigned: ADT put two patients in this bed at the same time"
    assert why in " ".join(vitalgate.run("status", expect=1).split())


def test_fhir_readings_are_held_sent_withdrawn_and_expire(vitalgate, broker, t0):
    def chart():
        found = server.observations()
        return sorted((o["valueQuantity"]["value"], names[o["subject"]["reference"]], o["status"]) for o in found)

    with fhir.medplum_server() as server:
        names = {server.create_patient(SYSTEM, name): name for name in ("MRN-A", "MRN-B")}
        settings = f'{EVERY_SAMPLE}patient_system = "{SYSTEM}"\nstatus = "final"\n'
        config = ward_config(broker.url, server.url, settings, format_name="fhir")
        start(vitalgate.configure(config))
        measure(broker, t0, 1, 2, 3)
        wait_until(vitalgate, held=3)
        assert chart() == []

        vitalgate.run("patient", "assign", "ICU^07", "MRN-A", "--since", iso(t0 + 2))
        wait_until(vitalgate, held=1, delivered=2)
        assert "1 message" in vitalgate.run("patient", "assign", "ICU^07", "MRN-B", "--since", iso(t0 + 3))
        assert chart() == [(62, "MRN-A", "final"), (63, "MRN-A", "final")]
        vitalgate.run("patient", "retract", "--yes")
        wait_until(vitalgate, queued=0)
        assert chart() == [(62, "MRN-A", "final"), (63, "MRN-A", "entered-in-error"), (63, "MRN-B", "final")]

        vitalgate.configure(config + '[patients]\nhold_for = "100ms"').reload()
        wait_until(vitalgate, held=0, discarded=1)
        assert [d["cause"] for d in vitalgate.destination()["discards"]] == ["no patient assigned in time"]


def test_a_late_message_lists_what_has_left_and_retract_withdraws_it(vitalgate, broker, engine, feed, t0):
    start(vitalgate.configure(ward_config(broker.url, engine.url, EVERY_SAMPLE + feed.config)))
    feed.send("A01", "MRN-A", "ICU^07", t0)
    measure(broker, t0, 1, 11)
    wait_until(vitalgate, delivered=2)
    engine.answer = "stall"
    measure(broker, t0, 12, 13)
    wait_for(lambda: len(engine.messages) == 3)
    engine.stop()
    wait_until(vitalgate, queued=2, state="down")

    feed.send("A01", "MRN-B", "ICU^07", t0 + 10)
    listed = json.loads(vitalgate.run("patient", "misplaced", "--json"))
    assert [(m["message_id"], m["fate"], m["sent_as"], m["belongs_to"]) for m in listed] == [
        (field(message.segment("MSH"), 10), fate, "MRN-A", "MRN-B")
        for message, fate in zip(engine.messages[1:], ("acknowledged", "possibly sent"), strict=True)
    ]
    engine.answer = "AA"
    engine.start()
    wait_until(vitalgate, queued=0)
    assert heart_rates(engine.accepted) == ["61 MRN-A", "71 MRN-A", "72 MRN-B", "73 MRN-B"]
    assert any("wrong patient" in problem for problem in vitalgate.status()["problems"])

    vitalgate.stop()
    vitalgate.run("patient", "retract", "ICU^07", "--yes")
    start(vitalgate)
    wait_until(vitalgate, queued=0)
    assert sorted(heart_rates(engine.accepted[4:])) == ["71 MRN-A W", "71 MRN-B", "72 MRN-A W"]
    orders = {(field(message.segment("OBR"), 3), patient_of(message)) for message in engine.messages}
    assert len(orders) == len(dict(orders)) == 6
    assert vitalgate.ask("misplaced") == []
    assert_valid(engine.payloads[-1])


def test_an_episode_outlives_a_restart_and_ends_under_the_patient_who_left(vitalgate, broker, engine, feed, t0):
    def desaturate(first, last):
        broker.publish("icu/07/vitals", *({"time": t0 + second, "spo2": 85} for second in range(first, last)))

    config = ward_config(broker.url, engine.url, 'send = ["events"]' + feed.config, top='rules = ["adult"]')
    start(vitalgate.configure(config))
    feed.send("A01", "MRN-A", "ICU^07", t0)
    desaturate(0, 20)
    wait_until(vitalgate, delivered=1)
    vitalgate.kill()
    desaturate(20, 50)
    start(vitalgate)
    wait_for(lambda: vitalgate.device("07-monitor").get("samples", 0) >= 30)
    feed.send("A01", "MRN-B", "ICU^07", t0 + 60)
    wait_until(vitalgate, delivered=2, queued=0)

    begun, ended = engine.accepted
    assert [patient_of(begun), patient_of(ended)] == ["MRN-A", "MRN-A"]
    assert "start: Desaturation" in str(begun) and "end: Desaturation; patient left" in str(ended)
    assert field(begun.segment("OBR"), 3).split("^")[0] in field(ended.segment("OBR"), 29)


def test_only_the_chosen_details_are_sent_and_all_are_purged(vitalgate, broker, engine, feed, t0):
    chosen = f"""
        [destinations.details]
        format = "hl7-oru"
        url = "{engine.url}"
        patient_details = ["other_ids", "name", "birth_date", "sex", "visit"]
    """
    config = ward_config(broker.url, engine.url, EVERY_SAMPLE + chosen + EVERY_SAMPLE + feed.config)
    start(vitalgate.configure(config))
    feed.send("A01", "MRN-A", "ICU^07", t0)
    feed.send("A01", "MRN-B", "ICU^07", t0 + 10)
    feed.send("A01", "MRN-C", "WARD^3", t0)
    measure(broker, t0, 1)
    wait_for(lambda: len(engine.accepted) == 2)
    assert sorted(f"{m.segment('PID')} {m.segment('PV1')}" for m in engine.accepted) == [
        "PID|1||MRN-A^^^GH^MR||^^^^^^U PV1|1|I|ICU^07",
        f"PID|1||MRN-A^^^GH^MR~NMRN-A^^^STATE^SS||QUARTZ^ZEPHYR^^^^^L||19470823|F PV1|1|I|ICU^07{'|' * 16}VISIT-MRN-A",
    ]

    vitalgate.configure(config + 'retention = "200ms"').reload()
    wait_until(vitalgate, delivered=0)
    wait_until(vitalgate, "details", delivered=0)
    wait_for(lambda: [change["patient_id"] for change in vitalgate.ask("changes")] == ["MRN-B"])
    vitalgate.stop()
    on_disk = b"".join(file.read_bytes() for file in vitalgate.state_dir.iterdir())
    assert [who for who in (b"MRN-A", b"MRN-B", b"MRN-C") if who in on_disk] == [b"MRN-B"]
