"""Scores, holds across a restart, strips and slow devices, through the real process."""

import socket
import struct
import time

from tests.support.hl7 import field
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
