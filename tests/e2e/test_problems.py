"""What `status` says about each problem, when a device is idle, and `vitalgate acknowledge`."""

import json
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.service.web.ward import EVERY_SAMPLE, Ward, fetch
from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for

DOWN = "destination-down:engine"


@pytest.fixture
def ward(vitalgate, broker, engine):
    return Ward(vitalgate, broker, engine)


def details(vitalgate):
    return {problem["key"]: problem for problem in vitalgate.status()["problem_details"]}


def quick_device(ward):
    return f'[devices.quick]\ndriver = "json"\nurl = "{ward.broker.url}"\ntopic = "q"\nbed = "Q"\nsilent_after = "1s"\n'


def test_an_outage_has_a_start_a_next_step_and_a_runbook_and_can_be_acknowledged_across_a_restart(ward):
    ward.engine.stop()
    began = time.time()
    vitalgate = ward.start().vitalgate
    ward.publish(hr=72)
    since = wait_for(lambda: details(vitalgate).get(DOWN))["since"]
    assert began - 1 <= datetime.fromisoformat(since).timestamp() <= time.time()
    text = vitalgate.run("status", expect=1)
    assert all(part in text for part in ("Since:   20", "Next:    Ask", "vitalgate runbook destination-down", DOWN))

    vitalgate.run("acknowledge", DOWN, "--for", "2h", "--reason", "engine upgrade")
    report = json.loads(vitalgate.run("status", "--json"))
    assert (report["ok"], report["level"], report["problems"]) == (True, "partial", [])
    assert report["destinations"]["engine"]["level"] == "partial"
    assert (ward.metrics()["problems"], ward.metrics()["acknowledged_problems"]) == (0, 1)
    assert fetch(ward.url + "healthz")[0] == 503  # still, nothing flows
    (entry,) = json.loads(vitalgate.run("audit", "--json"))
    assert (entry["action"], entry["detail"]) == ("acknowledge", f"{DOWN} for 2 h: engine upgrade")

    vitalgate.stop()
    assert details(vitalgate)["daemon-down"]["since"] >= since
    vitalgate.start()
    assert wait_for(lambda: details(vitalgate).get(DOWN))["since"] == since
    assert "engine is down" in (text := vitalgate.run("status")) and ": engine upgrade" in text

    vitalgate.run("acknowledge", DOWN, "--cancel")
    assert "engine is down" in vitalgate.status()["problems"][0]


def test_an_acknowledgement_that_cannot_be_taken_says_why(ward):
    vitalgate = ward.configure()
    assert "not running" in vitalgate.run("acknowledge", DOWN, "--for", "1h", "--reason", "x", expect=1)
    ward.start()
    for words, complaint in {
        ("--for", "1h"): "give --for and --reason",
        ("--for", "soon", "--reason", "x"): "not a duration",
        ("--for", "31d", "--reason", "x"): "to 30d",
        ("--for", "1h", "--reason", "x"): "there is no problem",
    }.items():
        assert complaint in vitalgate.run("acknowledge", DOWN, *words, expect=2)
    assert json.loads(vitalgate.run("audit", "--json")) == []


def test_a_parked_line_names_its_bed_and_the_command_that_resends_it_and_returns_when_another_is_parked(ward):
    vitalgate = ward.start(destination=EVERY_SAMPLE + "retry.attempts = 1").vitalgate
    ward.engine.answer = "AE"
    ward.publish(hr=72)
    parked = wait_for(lambda: details(vitalgate).get("parked:engine"))
    assert "1 message is parked, from bed ICU^07" in parked["text"]
    assert "`" not in vitalgate.run("status", expect=1)

    vitalgate.run("acknowledge", "parked:engine", "--for", "1h", "--reason", "asked the engine's team")
    ward.publish(hr=73)
    wait_for(lambda: "2 messages are parked" in str(vitalgate.status()["problems"]))

    ward.engine.answer = "AA"
    vitalgate.run(*parked["command"].split()[1:])
    ward.wait_until_well()


def test_a_401_is_a_refused_login_and_no_fault_of_the_network(vitalgate, broker):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = ward_config(broker.url, f"http://127.0.0.1:{server.server_port}/", "").replace("hl7-pcd", "json")
        vitalgate.configure(config).start().wait_until_subscribed()
        broker.publish("icu/07/vitals", {"time": time.time(), "hr": 72})
        problem = wait_for(lambda: details(vitalgate).get("login-refused:engine"))
        server.shutdown()
    assert "credentials" in problem["next_step"]


def test_a_refusal_by_the_token_endpoint_is_a_problem_of_the_login(vitalgate, broker, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(400)

    (tmp_path / "secret").write_text("expired")
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        auth = f'type = "oauth2", client_id = "a", client_secret_file = "{tmp_path}/secret", token_url = "{url}"'
        config = ward_config(broker.url, url, "").replace('"hl7-pcd"', f'"json"\nauth = {{ {auth} }}')
        vitalgate.configure(config).start().wait_until_subscribed()
        broker.publish("icu/07/vitals", {"time": time.time(), "hr": 72})
        problem = wait_for(lambda: details(vitalgate).get("login-refused:engine"))
        server.shutdown()
    assert "token endpoint" in problem["text"]


def test_a_lost_probe_is_not_ok_at_once_and_a_problem_after_half_a_minute_also_after_a_restart(ward):
    vitalgate = ward.start().vitalgate
    ward.publish(ago_s=40, hr=72, spo2=97)
    ward.publish(ago_s=35, hr=72, spo2=None)
    report = vitalgate.status()
    assert (report["level"], report["headline"]) == ("partial", "Readings are missing from 1 device")

    ward.publish(hr=72, spo2=None)
    device = vitalgate.device("07-monitor")
    assert (device["level"], device["missing"]) == ("attention", ["spo2"])
    vitalgate.stop()
    vitalgate.start().wait_until_subscribed()
    ward.publish(hr=72, spo2=None)
    assert list(details(vitalgate)) == ["no-signal:07-monitor"]

    ward.publish(hr=72, spo2=96)
    ward.wait_until_well()


def test_a_silent_monitor_is_a_fault_from_the_first_moment_of_a_restart_and_idle_once_its_bed_is_empty(ward):
    vitalgate = ward.start(more=quick_device(ward)).vitalgate
    vitalgate.run("patient", "assign", "Q", "MRN1", "--since", "5m ago")
    ward.broker.publish("q", {"time": time.time(), "hr": 72})
    wait_for(lambda: vitalgate.status()["events"])
    vitalgate.stop()

    ward.start(more=quick_device(ward).replace('"1s"', '"1h"'))
    assert list(details(vitalgate)) == ["device-silent:quick"]

    vitalgate.run("patient", "release", "Q")
    ward.publish(hr=72)
    ward.wait_until_well()
    assert (vitalgate.device("quick")["state"], vitalgate.device("quick")["level"]) == ("idle", "idle")
    assert vitalgate.status()["headline"].startswith("OK: every device in use is live")


def test_only_a_device_that_can_be_switched_off_is_idle_and_only_where_patients_are_recorded(ward, tmp_path):
    urls = {"dialled": f"socket://127.0.0.1:{free_port()}", "calling": f"listen://127.0.0.1:{free_port()}"}
    urls |= {"unplugged": tmp_path / "ttyUSB0", "port-taken": f"listen://127.0.0.1:{ward.broker.port}"}
    more = "".join(f'[devices.{name}]\ndriver = "json"\nurl = "{url}"\nbed = "{name}"\n' for name, url in urls.items())
    vitalgate = ward.start(more=more).vitalgate

    def states():
        return [vitalgate.device(name)["state"] for name in urls]

    wait_for(lambda: "not yet opened" not in str(vitalgate.status()))
    assert states() == ["down"] * 4
    vitalgate.run("patient", "assign", "ICU^07", "MRN1")
    assert states() == ["idle", "idle", "down", "down"]
