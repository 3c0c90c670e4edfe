"""Scores, holds across a restart, strips and slow devices, through the real process."""

import json
import socket
import struct
import time
from contextlib import closing

from adapter.store import checksums, rule_progress
from adapter.store.connection import connect
from adapter.store.database import FILE
from tests.delivery.rig import QUICK
from tests.support import fhir
from tests.support.adt import AdtFeed
from tests.support.fhir import medplum_server
from tests.support.hl7 import assert_valid, field
from tests.support.needs import shared
from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for

TOPIC = "icu/01/vitals"
CHECK = {"rr": 16, "spo2": 90, "oxygen": "air", "nibp_sys": 120, "pulse": 70, "acvpu": "A", "temp": 37}
WAVES = 'options.waveforms.II = { channel = "ecg_ii", rate_hz = 500, unit = "mV" }\n[destinations.engine]'


def rows(engine, name):
    """The patient and the value of each charted row whose code has this name."""
    charted = [message for message in list(engine.accepted) if "R01" in field(message.segment("MSH"), 9)]
    found = ((message, row) for message in charted for row in message.segments("OBX"))
    return [(patient(message), field(row, 5)) for message, row in found if field(row, 3).startswith(f"{name}^")]


def patient(message):
    return field(message.segment("PID"), 3).partition("^")[0]


def alerts(engine, text):
    return [message for message in list(engine.accepted) if "R40" in str(message) and text in str(message)]


def test_news2_is_charted_on_the_patients_own_scale(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, top='scores = ["news2"]'))
    assert "has no patient" in vitalgate.run("patient", "spo2-scale", "2", "--bed", "ICU^01", expect=2)
    vitalgate.run("patient", "assign", "ICU^01", "P1", "--since", "30m ago")
    vitalgate.start().wait_until_subscribed()
    now = int(time.time())
    broker.publish(TOPIC, CHECK | {"time": now - 100})
    wait_for(lambda: rows(engine, "news2") == [("P1", "3")] and alerts(engine, "NEWS2 3, low-medium risk"))

    vitalgate.run("patient", "spo2-scale", "2", "--bed", "ICU^01")
    broker.publish(TOPIC, CHECK | {"time": now - 90, "nibp_sys": 121})
    wait_for(lambda: rows(engine, "news2")[1:] == [("P1", "0")])

    vitalgate.stop()
    vitalgate.start().wait_until_subscribed()  # which keeps the scale, and the parts that last
    broker.publish(TOPIC, {"time": now - 10, "rr": 22, "spo2": 90, "pulse": 70, "nibp_sys": 122})
    wait_for(lambda: rows(engine, "news2")[2:] == [("P1", "2")])
    assert "SpO2 scale 2" in vitalgate.run("patient", "spo2-scale", "--id", "P1")
    assert "news2_risk=low" in vitalgate.run("explain", "ICU^01", "--at", "10s ago")

    vitalgate.run("patient", "assign", "ICU^01", "P2")
    broker.publish(TOPIC, {"time": time.time() + 1, "rr": 16, "spo2": 90, "pulse": 70})
    wait_for(lambda: rows(engine, "news2_at_least") == [("P2", "3")])
    assert rows(engine, "news2_missing") == [("P2", "oxygen, systolic, ACVPU, temperature")]
    assert len(rows(engine, "news2")) == 3


def test_the_scale_follows_its_patient_to_another_bed(vitalgate, broker, engine):
    feed, now = AdtFeed(), int(time.time())
    vitalgate.configure(ward_config(broker.url, engine.url, feed.config, top='scores = ["news2"]'))
    assert "no patient with that id" in vitalgate.run("patient", "spo2-scale", "2", "--id", "MRN-A")
    vitalgate.start().wait_until_subscribed()
    feed.send("A01", "MRN-A", "ICU^01", now - 100)
    feed.send("A02", "MRN-A", "ICU^02", now - 80)
    feed.send("A01", "MRN-B", "ICU^01", now - 70)
    for bed in ("01", "02"):
        broker.publish(f"icu/{bed}/vitals", CHECK | {"time": now - 10})
    wait_for(lambda: sorted(rows(engine, "news2")) == [("MRN-A", "0"), ("MRN-B", "3")])
    for payload in engine.payloads:
        assert_valid(payload)


def test_a_trolley_scores_each_patient_from_their_own_values_and_scale(vitalgate, broker, engine):
    config = ward_config(broker.url, engine.url, top='scores = ["news2"]')
    trolley = 'patient_from = "reading"\noptions.patient_key = "patient"'
    vitalgate.configure(config.replace('bed = "ICU^{bed}"', trolley))
    vitalgate.run("patient", "spo2-scale", "2", "--id", "P2")
    vitalgate.start().wait_until_subscribed()
    now = int(time.time())
    checks = [CHECK | {"patient": "P1"}, {"patient": "P3", "nibp_sys": 95}, CHECK | {"patient": "P2"}]
    broker.publish(TOPIC, *(check | {"time": now - 9 + index} for index, check in enumerate(checks)))
    wait_for(lambda: rows(engine, "news2_at_least") == [("P3", "2")])
    assert rows(engine, "news2") == [("P1", "3"), ("P2", "0")]


def test_a_reading_that_names_another_patient_is_no_part_of_a_score(vitalgate, broker, engine):
    config = ward_config(broker.url, engine.url, top='scores = ["news2"]')
    vitalgate.configure(config.replace("[destinations", 'options.patient_key = "patient"\n[destinations'))
    for bed, who in (("ICU^01", "P1"), ("ICU^02", "P2")):
        vitalgate.run("patient", "assign", bed, who, "--since", "30m ago")
    vitalgate.start().wait_until_subscribed()
    now = int(time.time())
    broker.publish(TOPIC, CHECK | {"time": now - 9, "patient": "P2"}, {"time": now - 8, "rr": 22, "patient": "P1"})
    wait_for(lambda: rows(engine, "news2_at_least") == [("P1", "2")])
    assert rows(engine, "news2") == []


def test_a_score_is_not_filed_under_a_patient_who_arrived_between_its_parts(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK, top='scores = ["news2"]'))
    vitalgate.run("patient", "assign", "ICU^01", "P1", "--since", "30m ago")
    vitalgate.start().wait_until_subscribed()
    now = int(time.time())
    broker.publish(TOPIC, {"time": now - 100, "acvpu": "A", "oxygen": "air", "temp": 37})
    wait_for(lambda: rows(engine, "news2_at_least"))
    broker.publish(TOPIC, {"time": now - 10, "rr": 16, "spo2": 98, "pulse": 70, "nibp_sys": 120})
    wait_for(lambda: rows(engine, "news2") == [("P1", "0")])
    vitalgate.run("patient", "assign", "ICU^01", "P2", "--since", time.strftime("%FT%TZ", time.gmtime(now - 50)))
    misplaced = json.loads(vitalgate.run("patient", "misplaced", "--json"))
    assert sorted(str(each["belongs_to"]) for each in misplaced) == ["None", "P2"]


def test_a_hold_outlasts_a_crash(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, 'min_interval = "0s"', 'rules = ["adult"]'))
    vitalgate.start().wait_until_subscribed()
    first = int(time.time()) - 30
    broker.publish(TOPIC, *({"time": first + second, "spo2": 85} for second in range(10)))
    with closing(connect(vitalgate.state_dir / FILE, "ro")) as db:
        checksums.define(db)
        wait_for(lambda: b'"total_ms":9000' in rule_progress.load(db).get("ICU^01", b""))
    vitalgate.kill()
    vitalgate.start().wait_until_subscribed()
    broker.publish(TOPIC, *({"time": first + second, "spo2": 85} for second in range(10, 16)))
    wait_for(lambda: alerts(engine, "Desaturation"))


def test_a_hold_goes_on_across_a_restart_but_not_into_the_next_patient(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, 'min_interval = "0s"', 'rules = ["adult"]'))
    vitalgate.start().wait_until_subscribed()
    first = int(time.time()) - 30

    def send(seconds):
        count = len(rows(engine, "150456"))
        for bed in ("01", "02"):
            broker.publish(f"icu/{bed}/vitals", *({"time": first + second, "spo2": 85} for second in seconds))
        wait_for(lambda: len(rows(engine, "150456")) == count + 2 * len(seconds))

    send(range(10))
    vitalgate.stop()
    vitalgate.run("patient", "assign", "ICU^02", "P2", "--since", time.strftime("%FT%TZ", time.gmtime(first + 10)))
    vitalgate.start().wait_until_subscribed()
    send(range(10, 17))
    assert [event["bed"] for event in vitalgate.status()["events"]] == ["ICU^01"]


def test_an_alert_is_followed_by_its_strip_which_explain_draws(vitalgate, broker, engine, tmp_path):
    config = ward_config(broker.url, engine.url, 'waveforms = true\nsend = ["events"]', 'rules = ["adult"]')
    vitalgate.configure(config.replace("[destinations.engine]", WAVES))
    vitalgate.start().wait_until_subscribed()
    picture = tmp_path / "strip.png"
    assert "waveforms = true" in vitalgate.run("explain", "ICU^01", "--plot", picture, expect=2)
    first = int(time.time()) - 130
    seconds = ({"time": first + s, "spo2": 85 if s >= 20 else 97, "II": [s / 100] * 500} for s in range(125))
    broker.publish(TOPIC, *seconds)

    alert, strip = wait_for(lambda: len(engine.accepted) == 2 and engine.accepted)
    assert "|NA|" not in str(alert)
    (counts,) = (field(row, 5).split("^") for row in strip.segments("OBX") if field(row, 2) == "NA")
    assert (len(counts), counts[0], counts[-1]) == (12_501, "10", "35")
    vitalgate.run("explain", "ICU^01", "--at", time.strftime("%FT%TZ", time.gmtime(first + 35)), "--plot", picture)
    assert struct.unpack_from(">4s12xI", picture.read_bytes()) == (b"\x89PNG", 1540)


def test_scores_and_strips_reach_a_fhir_server_as_valid_observations(vitalgate, broker):
    with medplum_server() as server:
        server.create_patient("urn:example:mrn", "P1")
        more = 'waveforms = true\npatient_system = "urn:example:mrn"'
        config = ward_config(broker.url, server.url, more, 'scores = ["news2"]', "fhir")
        vitalgate.configure(config.replace("[destinations.engine]", WAVES))
        vitalgate.run("patient", "assign", "ICU^01", "P1", "--since", "30m ago")
        vitalgate.start().wait_until_subscribed()
        now = int(time.time())
        broker.publish(TOPIC, {"time": now - 6, "II": [0.5, None, -1] * 100}, CHECK | {"time": now - 5})
        wait_for(lambda: vitalgate.destination()["delivered"] == 4)
        observations = server.observations()
    fhir.assert_valid(observations)
    (total,) = (
        each for each in observations if each["code"]["coding"][0]["code"] == "news2" and "valueQuantity" in each
    )
    assert (total["valueQuantity"]["value"], total["category"][0]["coding"][0]["code"]) == (3, "survey")
    assert [each["valueSampledData"]["data"][:7] for each in observations if "valueSampledData" in each] == ["5 E -10"]


def test_a_refused_strip_is_parked_alone(vitalgate, broker, engine):
    engine.answer = lambda message: "AE" if "|NA|" in str(message) else "AA"
    more = 'waveforms = true\nsend = ["events"]\nretry.attempts = 1'
    config = ward_config(broker.url, engine.url, more, 'rules = ["adult"]')
    vitalgate.configure(config.replace("[destinations.engine]", WAVES))
    vitalgate.start().wait_until_subscribed()
    first = int(time.time()) - 50
    broker.publish(TOPIC, *({"time": first + s, "spo2": 85 if s < 20 else 97, "II": [1] * 500} for s in range(40)))
    wait_for(lambda: len(engine.accepted) == 2 and vitalgate.destination()["parked"] == 1)
    assert "desaturation start, waveforms" in vitalgate.run("queue", "list")


def test_a_monitor_that_reports_once_a_minute_raises_events_and_status_names_a_rule_that_cannot(vitalgate, engine):
    messages, port = shared("field-inputs/once-a-minute.mllp").read_bytes(), free_port()
    (vitalgate.file.parent / "site.toml").write_text('[rules.tachycardia]\nmax_age = "10s"')
    vitalgate.configure(f"""
state_dir = "state"
timezone = "UTC"
rules = ["adult", "site.toml"]
devices.monitor = {{ driver = "hl7-monitor", url = "listen://127.0.0.1:{port}", bed = "ICU^01", clock = "device" }}
destinations.engine = {{ format = "hl7-pcd", url = "{engine.url}" }}
""")
    for minute in range(6):
        now = time.strftime("%Y%m%d%H%M00", time.gmtime(time.time() - 60 * (6 - minute)))
        messages = messages.replace(f"20260403141{minute}00".encode(), now.encode())
    vitalgate.start()
    wait_for(lambda: vitalgate.device("monitor"))
    with socket.create_connection(("127.0.0.1", port)) as monitor:
        monitor.sendall(messages)
        wait_for(lambda: alerts(engine, "Severe desaturation") and alerts(engine, "Extreme bradycardia"))
        status = vitalgate.status()
    assert "rule tachycardia cannot fire at ICU^01: hr comes every 60 s and counts for 10 s" in str(status["problems"])
    assert any("ICU^01: without abp_mean" in note and "hypotension" in note for note in status["notes"])
