"""The real process, as systemd sees it: notifications, the watchdog, reloads and stopping."""

import os
import signal
import socket
import time
import tty
from contextlib import suppress
from itertools import count

import pytest

from adapter.service.process import STOP_WITHIN_S
from tests.support.hl7 import Hl7Server, field, readings
from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for

HR = "147842"
EVERY_SAMPLE = 'min_interval = "0s"\nretry.max_wait = "200ms"\n'
PING_S = 0.05
BLOCKING_DRIVER = """
import pathlib, threading
from adapter.driver import Driver

class Blocking(Driver):
    def on_bytes(self, data, now_ms):
        pathlib.Path(__file__).with_name("blocked").touch()
        threading.Event().wait()
"""


class Manager:
    """systemd's end of the notify socket."""

    def __init__(self, listener):
        self._listener, self._heard = listener, []
        address = listener.getsockname()[1:].decode()
        self.env = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": str(round(4e6 * PING_S))}

    def drain(self):
        with suppress(BlockingIOError):
            while True:
                self._heard += self._listener.recv(4096, socket.MSG_DONTWAIT).decode().split("\n")
        heard, self._heard = self._heard, []
        return heard

    def expect(self, start):
        """The next line that starts so. Those before it are passed over."""
        self._listener.settimeout(30)
        while not self._heard or not self._heard[0].startswith(start):
            self._heard = self._heard[1:] or self._listener.recv(4096).decode().split("\n")
        self._listener.settimeout(None)
        return self._heard.pop(0)


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # the kernel picks an abstract address
        yield Manager(listener)


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Installs the driver `blocking` for the processes that a test starts, and gives its folder."""
    info = tmp_path / "plug-in" / "blocking-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: blocking\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[vitalgate.drivers]\nblocking = blocking:Blocking\n")
    (info.parent / "blocking.py").write_text(BLOCKING_DRIVER)
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    return info.parent


@pytest.fixture
def publish(broker):
    """Sends a payload that is one second later than the one before."""
    times = count(int(time.time()) - 50)
    return lambda topic, **values: broker.publish(topic, {"time": next(times), **values})


def heart_rates(engine):
    return [readings(m)[HR] for m in engine.accepted if "R01" in field(m.segment("MSH"), 9)]


def events(engine):
    return [field(m.segment("NTE"), 3) for m in engine.accepted if "R40" in field(m.segment("MSH"), 9)]


def device_table(name, url, driver="json", more=""):
    return f'[devices.{name}]\ndriver = "{driver}"\nurl = "{url}"\nbed = "ICU^{name}"\n{more}\n'


def test_systemd_hears_ready_watchdog_reload_and_stop(vitalgate, broker, engine, manager):
    vitalgate.configure(ward_config(broker.url, engine.url)).start(wait=False, env=manager.env)
    manager.expect("READY=1")
    assert vitalgate.status()["running"]
    manager.expect("WATCHDOG=1")
    manager.expect("WATCHDOG=1")

    vitalgate.wait_until_subscribed()
    broker.publish("icu/07/vitals", {"hr": 72})
    wait_for(lambda: engine.accepted and not vitalgate.destination()["queued"])
    manager.drain()
    before_us = time.monotonic_ns() // 1000
    vitalgate.process.send_signal(signal.SIGHUP)
    manager.expect("RELOADING=1")
    assert before_us <= int(manager.expect("MONOTONIC_USEC=").partition("=")[2]) <= time.monotonic_ns() // 1000
    manager.expect("READY=1")
    assert manager.expect("STATUS=").startswith("STATUS=1 of 1 devices live, 0 queued")

    manager.drain()
    assert vitalgate.stop() == 0
    assert "STOPPING=1" in manager.drain()


def test_a_wedged_pipeline_stops_the_pings_and_still_ends_on_sigterm(vitalgate, broker, manager, plug_in):
    vitalgate.configure('state_dir = "state"\n' + device_table("A", broker.url, "blocking", 'topic = "a"'))
    vitalgate.start(env=manager.env).wait_until_subscribed()
    manager.expect("WATCHDOG=1")
    broker.publish("a", b"x")
    wait_for((plug_in / "blocked").exists)
    manager.drain()

    assert vitalgate.stop() == 1
    assert manager.drain() == []  # in all the seconds that stopping took
    assert "stopping takes too long" in vitalgate.log
    assert STOP_WITHIN_S < 5


def test_stops_cleanly_with_a_stalled_engine_a_dead_broker_and_a_stuck_port(vitalgate, broker, engine, plug_in):
    engine.answer = "stall"
    device, port = os.openpty()
    tty.setraw(port)
    stuck = device_table("stuck", os.ttyname(port), "blocking")
    vitalgate.configure(ward_config(broker.url, engine.url, stuck)).start()
    wait_for(lambda: vitalgate.device("stuck")["state"] == "waiting")
    os.write(device, b"x")
    wait_for((plug_in / "blocked").exists)
    vitalgate.wait_until_subscribed()
    broker.publish("icu/07/vitals", {"hr": 72})
    wait_for(lambda: engine.messages)
    broker.stop()
    wait_for(lambda: vitalgate.device("07-monitor")["state"] == "down")

    assert vitalgate.stop() == 0  # past its deadline it would end with 1
    assert vitalgate.destination()["queued"] == 1


def test_a_bad_reload_changes_nothing(vitalgate, broker, engine, publish):
    good = ward_config(broker.url, engine.url, EVERY_SAMPLE)
    elsewhere = ward_config(broker.url, f"mllp://127.0.0.1:{free_port()}").replace("icu/", "other/")
    vitalgate.configure(good).start().wait_until_subscribed()
    bad_files = {
        "not valid TOML": elsewhere + "[",
        "did you mean 'min_interval'": elsewhere + 'min_intervall = "1s"',
        "no such rule file": 'rules = ["gone.toml"]' + elsewhere,
        "state_dir: changing it needs a restart": elsewhere.replace('"state"', '"other"'),
        "patients.tls.cert_file": elsewhere + '[patients]\nadt_listen = "127.0.0.1:0"\ntls.cert_file = "gone.pem"',
    }
    for sent, (cause, text) in enumerate(bad_files.items(), 1):
        vitalgate.configure(text).reload()
        assert any("not reloaded" in problem and cause in problem for problem in vitalgate.status()["problems"])
        publish("icu/07/vitals", hr=70 + sent)
        wait_for(lambda sent=sent: len(engine.accepted) == sent)
    assert heart_rates(engine) == [71, 72, 73, 74, 75]

    vitalgate.configure(good).reload()
    assert not any("not reloaded" in problem for problem in vitalgate.status()["problems"])
    assert engine.connections == 1


def test_a_reload_touches_only_the_devices_that_changed(vitalgate, broker, engine, publish):
    servers = {name: socket.create_server(("127.0.0.1", 0)) for name in ("kept", "changed", "removed", "added")}
    for server in servers.values():
        server.settimeout(30)

    def config(*names, **more):
        urls = {name: f"socket://127.0.0.1:{servers[name].getsockname()[1]}" for name in names}
        tables = [device_table(name, url, "masimo-ascii", more.get(name, "")) for name, url in urls.items()]
        return ward_config(broker.url, engine.url, EVERY_SAMPLE + "".join(tables))

    old, new = (device_table(name, broker.url, more=f'topic = "{name}"') for name in ("old", "new"))
    vitalgate.configure(config("kept", "changed", "removed") + old).start().wait_until_subscribed()
    links = {name: servers[name].accept()[0] for name in ("kept", "changed", "removed")}
    publish("icu/07/vitals", hr=70)
    wait_for(lambda: engine.accepted)

    vitalgate.configure(config("kept", "changed", "added", changed='silent_after = "5m"') + new).reload()
    assert links["changed"].recv(1) == links["removed"].recv(1) == b""
    assert servers["changed"].accept() and servers["added"].accept()
    with pytest.raises(BlockingIOError):  # neither closed nor written to
        links["kept"].recv(1, socket.MSG_DONTWAIT)

    vitalgate.wait_until_subscribed()
    for topic, hr in (("old", 71), ("new", 72), ("icu/07/vitals", 73)):
        publish(topic, hr=hr)
    wait_for(lambda: len(engine.accepted) == 3)
    assert sorted(heart_rates(engine)) == [70, 72, 73]
    assert vitalgate.status()["devices"].keys() == {"kept", "changed", "added", "new", "07-monitor"}
    assert vitalgate.device("07-monitor")["samples"] == 2


def test_the_queue_outlives_changes_to_its_destination(vitalgate, broker, engine, publish):
    dead = ward_config(broker.url, f"mllp://127.0.0.1:{free_port()}", EVERY_SAMPLE)
    vitalgate.configure(dead).start().wait_until_subscribed()
    for hr in (70, 71):
        publish("icu/07/vitals", hr=hr)
    wait_for(lambda: vitalgate.destination()["queued"] == 2)

    with Hl7Server() as added:
        only_added = ward_config(broker.url, added.url, EVERY_SAMPLE).replace(".engine]", ".added]")
        vitalgate.configure(only_added).reload()
        publish("icu/07/vitals", hr=72)
        wait_for(lambda: added.accepted)
        assert (vitalgate.destination()["state"], vitalgate.destination()["queued"]) == ("not configured", 2)

        back = f'[destinations.engine]\nformat = "hl7-pcd"\nurl = "{engine.url}"\n{EVERY_SAMPLE}'
        vitalgate.configure(only_added + back).reload()
        publish("icu/07/vitals", hr=73)
        wait_for(lambda: len(engine.accepted) == 3 and len(added.accepted) == 2)
        assert (heart_rates(engine), heart_rates(added), added.connections) == ([70, 71, 73], [72, 73], 1)


def test_rules_are_added_changed_and_removed_by_a_reload(vitalgate, broker, engine, publish):
    def reload_with(**limits):
        rules = (f'[rules.{name}]\nsteps = [{{ when = "hr > {limit}" }}]\n' for name, limit in limits.items())
        (vitalgate.folder / "rules.toml").write_text("".join(rules))
        vitalgate.configure('rules = ["rules.toml"]' + config).reload()

    def open_after(hr):
        samples = vitalgate.device("07-monitor").get("samples", 0)
        publish("icu/07/vitals", hr=hr)
        wait_for(lambda: vitalgate.device("07-monitor").get("samples") == samples + 1)
        return {event["rule"] for event in vitalgate.status()["events"]}

    config = ward_config(broker.url, engine.url)
    vitalgate.configure(config).start().wait_until_subscribed()
    assert open_after(130) == set()
    reload_with(fast=120, racing=150)
    assert open_after(131) == {"fast"}
    reload_with(fast=120, racing=125)
    assert open_after(132) == {"fast", "racing"}
    reload_with(racing=125)
    assert open_after(133) == {"racing"}
    wait_for(lambda: len(events(engine)) >= 3)
    assert [text.partition(";")[0].lower() for text in events(engine)] == [
        f"patient alert, {each}" for each in ("start: fast", "start: racing", "end: fast")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('state_dir = "vitalgate.toml/state"', "state_dir: "),
        (
            'state_dir = "state"\n[devices.a]\ndriver = "json"\nurl = "mqtt://127.0.0.1:1"\ntopic = "a"\nbed = "A"\n'
            'username = "u"\npassword_file = "credential:mqtt"',
            "devices.a.password_file: credential:mqtt is only there under systemd",
        ),
    ],
)
def test_a_wrong_configuration_ends_with_the_status_that_systemd_does_not_restart(vitalgate, text, message):
    output = vitalgate.configure(text).run("run", expect=2)
    assert f"{vitalgate.file}: {message}" in output
    assert "Traceback" not in output
