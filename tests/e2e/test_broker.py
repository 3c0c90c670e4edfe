"""The real process on a real Mosquitto, judged by what reaches the engine."""

import json
import resource
import signal
import subprocess
import time

import pytest
import trustme

from adapter.links.mqtt.connection import STALL_MS
from adapter.links.mqtt.link import MAX_PAYLOAD, MAX_TOPIC_LENGTH
from adapter.pipeline.intake.device import STALE_RETAINED, UNDATABLE
from adapter.pipeline.intake.values import MAX_NAMES
from tests.delivery.rig import QUICK, labels, timed
from tests.support.mosquitto import Mosquitto
from tests.support.needs import program
from tests.support.plugins import install_driver
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import free_port, wait_for

MORE_THAN_A_WINDOW = 50
"""Mosquitto sends nothing further while 20 messages are unacknowledged."""
FRAGILE_DRIVER = """
import sys
from adapter.driver import Driver, Readings

class Plugin(Driver):
    def on_message(self, payload, levels, now_ms):
        if payload == b"exit":
            sys.exit("Jane Doe")
        if payload == b"text":
            return [Readings({"hr": "Jane Doe"})]
        return [Readings({"hr": float(payload)})]
"""


def start(vitalgate, broker, engine, more="", top="", **options):
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK + more, top)).start(**options)
    return vitalgate.wait_until_subscribed()


def entry(name, url, topic, bed="{bed}", driver="json", more=""):
    return f'\n[devices."{name}"]\ndriver = "{driver}"\nurl = "{url}"\ntopic = "{topic}"\nbed = "ICU^{bed}"\n{more}\n'


def link(vitalgate):
    (only,) = vitalgate.status()["brokers"].values()
    return only


def charted(engine, last):
    """All that the engine has accepted, once it has `last`."""
    wait_for(lambda: last in labels(engine.accepted))
    return labels(engine.accepted)


def test_a_broker_that_is_absent_at_boot_or_forgets_its_clients_is_subscribed_to_again(vitalgate, broker, engine):
    first, second = timed(70, 71)
    broker.stop()
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK)).start()
    wait_for(lambda: "refused" in link(vitalgate)["cause"])
    assert not vitalgate.status()["ok"]

    broker.start()
    vitalgate.wait_until_subscribed()
    broker.publish("icu/01/vitals", first)
    assert charted(engine, "01:70") and link(vitalgate)["errors"] == {}

    broker.stop()
    wait_for(lambda: vitalgate.device("01-monitor")["state"] == "down")
    broker.start()
    vitalgate.wait_until_subscribed()
    broker.publish("icu/01/vitals", second)
    assert charted(engine, "01:71") == ["01:70", "01:71"]
    assert link(vitalgate)["errors"] == {"the broker forgot the session": 1}
    assert "published meanwhile is lost" in vitalgate.log


def test_a_subscription_that_is_granted_only_qos_0_is_a_problem(vitalgate, engine, tmp_path):
    with Mosquitto(tmp_path / "broker", settings=("allow_anonymous true", "max_qos 0")) as broker:
        start(vitalgate, broker, engine)
        assert any("grants only QoS 0" in problem for problem in vitalgate.status()["problems"])


def test_bad_payloads_and_a_crashing_plug_in_are_counted_and_disturb_nobody(vitalgate, broker, engine, tmp_path):
    env = install_driver(tmp_path / "plug-in", "fragile", FRAGILE_DRIVER)
    start(vitalgate, broker, engine, entry("fragile", broker.url, "fragile", "02", "fragile"), env=env)
    broker.publish("icu/01/vitals", *[b'{"hr": 12'] * MORE_THAN_A_WINDOW, b"\xff\xfe\x00")
    broker.publish("fragile", *[b"Jane Doe"] * MORE_THAN_A_WINDOW, b"exit", b"text")
    wait_for(lambda: sum(vitalgate.device("fragile")["errors"].values()) == MORE_THAN_A_WINDOW + 2)
    assert vitalgate.device("01-monitor")["errors"] == {"not JSON": MORE_THAN_A_WINDOW + 1}
    assert vitalgate.device("01-monitor")["state"] == "garbled" and link(vitalgate)["state"] == "connected"
    crashes = [cause.partition(" in ")[0] for cause in vitalgate.device("fragile")["errors"]]
    assert crashes == ["driver crashed: ValueError", "driver crashed: SystemExit", "hr: text where a number belongs"]

    broker.publish("icu/01/vitals", {"hr": 70})
    broker.publish("fragile", b"80")
    assert charted(engine, "02:80") == ["01:70", "02:80"]
    assert "Jane" not in vitalgate.log + json.dumps(vitalgate.status())


def test_a_retained_value_is_charted_only_if_its_own_time_is_fresh_and_then_once(vitalgate, broker, engine):
    broker.publish("icu/01/vitals", {"hr": 71}, retain=True)
    broker.publish("icu/02/vitals", {"time": time.time() - 86400, "hr": 72}, retain=True)
    broker.publish("icu/03/vitals", {"time": time.time() + 5, "hr": 73}, retain=True)
    for rate in (80, 81):
        start(vitalgate, broker, engine)
        broker.publish("icu/04/vitals", {"time": time.time(), "hr": rate}, retain=True)
        charted(engine, f"04:{rate}")
        for stale in map(vitalgate.device, ("01-monitor", "02-monitor")):
            assert stale["errors"] == {STALE_RETAINED: 1} and stale["state"] != "live"
        assert vitalgate.stop() == 0
    assert labels(engine.accepted) == ["03:73", "04:80", "04:81"]


def test_a_message_is_acknowledged_only_once_it_is_on_disk(vitalgate, broker, engine):
    start(vitalgate, broker, engine)
    resource.prlimit(vitalgate.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    broker.publish("icu/01/vitals", *timed(*range(60, 60 + MORE_THAN_A_WINDOW)))
    wait_for(lambda: vitalgate.status()["store"]["state"] == "failing")
    wait_for(lambda: vitalgate.device("01-monitor").get("samples") == 20)
    vitalgate.kill()
    assert engine.messages == []

    vitalgate.start()
    assert charted(engine, "01:109") == [f"01:{rate}" for rate in range(60, 110)]


@pytest.mark.parametrize("absence", ["stopped", "frozen"])
def test_a_payload_without_a_time_that_waited_is_counted_and_not_charted(vitalgate, broker, engine, absence):
    start(vitalgate, broker, engine)
    vitalgate.stop() if absence == "stopped" else vitalgate.process.send_signal(signal.SIGSTOP)
    broker.publish("icu/01/vitals", *[{"hr": 60}] * 5 * MORE_THAN_A_WINDOW)
    broker.publish("icu/02/vitals", *timed(70))
    if absence == "stopped":
        vitalgate.start()
    else:
        time.sleep(STALL_MS / 1000)
        vitalgate.process.send_signal(signal.SIGCONT)
    charted(engine, "02:70")
    vitalgate.wait_until_subscribed()
    broker.publish("icu/01/vitals", {"hr": 61})
    assert charted(engine, "01:61") == ["02:70", "01:61"]
    assert vitalgate.device("01-monitor")["errors"] == {UNDATABLE: 5 * MORE_THAN_A_WINDOW}


def test_entries_share_one_connection_and_topics_name_their_devices(vitalgate, engine, tmp_path):
    with Mosquitto(tmp_path / "broker", settings=("allow_anonymous true", "max_connections 2")) as broker:
        more = entry("{room}-{bed}", broker.url, "ward/{room}/{bed}/#", "{room}-{bed}")
        more += entry("isolation", broker.url, "icu/09/vitals", "ISO")
        start(vitalgate, broker, engine, more)  # the other connection is the publisher's
        for topic in ("ward/A/1/x/y", "ward/A/2", "icu/09/vitals", "icu/0^1/vitals", "icu//vitals", "icu/01/vitals"):
            broker.publish(topic, {"hr": 70})
        assert charted(engine, "01:70") == ["A-1:70", "A-2:70", "ISO:70", "01:70"]
        assert vitalgate.status()["devices"].keys() == {"A-1", "A-2", "isolation", "01-monitor"}
        assert link(vitalgate)["errors"] == {"the topic or payload names no usable device": 2}


def test_two_sessions_at_one_broker_are_reported_apart(vitalgate, broker, engine):
    start(vitalgate, broker, engine, entry("other", broker.url, "other", "09", more='client_id = "second"'))
    address = broker.url.removeprefix("mqtt://")
    assert vitalgate.status()["brokers"].keys() == {f"@{address}", f"second@{address}"}


def test_input_past_a_limit_is_refused_and_counted(vitalgate, broker, engine):
    start(vitalgate, broker, engine, top="max_devices = 2")
    nested = b'{"a":' * 9 + b'{"hr": 61}' + b"}" * 9
    too_large = [b'{"hr": 60}'.ljust(size) for size in (MAX_PAYLOAD + 1, 5_000_000)]
    broker.publish("icu/01/vitals", *too_large, nested, b"[" * 60_000, b'{"hr": 70}'.ljust(MAX_PAYLOAD))
    broker.publish("icu/02/vitals", *({f"name{n}-{m}": 1 for m in range(100)} for n in range(10)))
    broker.publish(f"icu/{'x' * MAX_TOPIC_LENGTH}/vitals", {"hr": 62})
    for bed in range(MORE_THAN_A_WINDOW):
        broker.publish(f"icu/more{bed}/vitals", {"hr": 63})
    broker.publish("icu/02/vitals", {"hr": 71})

    assert charted(engine, "02:71") == ["01:70", "02:71"]
    assert vitalgate.device("01-monitor")["errors"] == {"payload too large": 2, "nested too deeply": 2}
    assert len(vitalgate.device("02-monitor")["unmapped"]) == MAX_NAMES
    assert vitalgate.device("02-monitor")["errors"] == {"too many channel names": 1000 - MAX_NAMES}
    assert link(vitalgate)["errors"] == {"topic too long": 1, "more devices than max_devices": MORE_THAN_A_WINDOW}
    assert any("max_devices" in problem for problem in vitalgate.status()["problems"])


def test_tls_with_a_client_certificate_and_a_password(vitalgate, engine, tmp_path):
    folder, authority, port = vitalgate.folder, trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name in ("127.0.0.1", "client"):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "logins", "gate", "s3cret"], check=True)
    (folder / "right").write_text("s3cret\n")
    (folder / "wrong").write_text("guess\n")
    settings = (
        *("allow_anonymous true", f"password_file {folder}/logins", f"listener {port} 127.0.0.1"),
        *(f"cafile {folder}/ca.pem", f"certfile {folder}/127.0.0.1.pem", f"keyfile {folder}/127.0.0.1.pem"),
        "require_certificate true",
    )

    def configure(host="127.0.0.1", password="right", tls='ca_file = "ca.pem", cert_file = "client.pem"'):
        login = f'username = "gate"\npassword_file = "{password}"\ntls = {{ {tls} }}\n\n[destinations'
        return vitalgate.configure(
            ward_config(f"mqtts://{host}:{port}", engine.url, QUICK).replace("[destinations", login)
        )

    with Mosquitto(tmp_path / "broker", settings=settings) as broker:
        configure().start().wait_until_subscribed()
        broker.publish("icu/01/vitals", *timed(*range(60, 160)), b'{"hr": 170}'.ljust(MAX_PAYLOAD))
        assert charted(engine, "01:170") == [f"01:{rate}" for rate in (*range(60, 160), 170)]
        for change, cause in [
            ({"password": "wrong"}, "login refused"),
            ({"tls": 'ca_file = "other-ca.pem", cert_file = "client.pem"'}, "certificate verify failed"),
            ({"host": "localhost"}, "mismatch"),
            ({"tls": 'ca_file = "ca.pem"'}, "may require a client certificate"),
        ]:
            configure(**change).reload()
            wait_for(lambda cause=cause: cause in link(vitalgate)["cause"])
        assert "s3cret" not in vitalgate.log


def test_two_instances_divide_a_brokers_beds_and_each_reading_arrives_once(vitalgate, broker, engine, tmp_path):
    other = Vitalgate(tmp_path / "other")
    config = ward_config(broker.url, engine.url, QUICK)
    beds = {"north": ("01", "02"), "south": ("03", "04")}
    rates = range(60, 90)
    payloads = timed(*rates)

    def publish(some):
        for wing, names in beds.items():
            for bed in names:
                broker.publish(f"icu/{wing}/{bed}", *some)

    try:
        for site, wing in ((vitalgate, "north"), (other, "south")):
            site.configure(config.replace("icu/{bed}/vitals", f"icu/{wing}/{{bed}}")).start().wait_until_subscribed()
        publish(payloads[:10])
        assert other.stop() == 0
        publish(payloads[10:20])
        other.start()
        publish(payloads[20:])
        for bed in ("01", "02", "03", "04"):
            arrived = [label for label in charted(engine, f"{bed}:89") if label.startswith(bed)]
            assert arrived == [f"{bed}:{rate}" for rate in rates]
        assert other.status()["devices"].keys() == {"03-monitor", "04-monitor"}
        assert link(vitalgate)["errors"] == link(other)["errors"] == {}
    finally:
        other.kill()
