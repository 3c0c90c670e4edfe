import os
import select
import socket
import subprocess
import tty

import serial

from tests.support import fhir
from tests.support.ehrs import Epic, Refusal
from tests.support.mosquitto import Mosquitto
from tests.support.needs import program
from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for


def oximeter(name, url):
    return f'[devices.{name}]\ndriver = "masimo-ascii"\nurl = "{url}"\nbed = "{name}"\n'


def ehr(url):
    return f'[destinations.ehr]\nformat = "fhir"\nurl = "{url}"\npatient_system = "urn:oid:2.999.1"\n'


def test_all_is_reached_and_nothing_is_sent(command, broker, engine, tmp_path):
    device, port = os.openpty()
    with fhir.medplum_server() as server:
        more = oximeter("a", os.ttyname(port)) + oximeter("b", f"listen://127.0.0.1:{free_port()}") + ehr(server.url)
        output = command("check", "--connect", config=ward_config(broker.url, engine.url, more))
        assert server.observations() == []
    for key in ("devices.a", "devices.b", "devices.{bed}-monitor", "destinations.engine"):
        assert f"ok: {key}: " in output
    assert f"warning: destinations.ehr: {server.url} is reached, but metadata gave no CapabilityStatement" in output
    assert wait_for(lambda: engine.connections) == 1 and engine.payloads == []
    assert select.select([device], [], [], 0)[0] == []
    assert not (tmp_path / "state").exists()


def test_a_server_that_lacks_what_the_mode_needs_fails(command):
    with Epic() as server:
        assert 'not declare batch; try mode = "single"' in command(
            "check", "--connect", config=ehr(server.url), expect=1
        )


def test_a_refused_login_is_not_blamed_on_the_network(command):
    class Locked(Epic):
        def metadata(self):
            raise Refusal(401)

    with Locked() as server:
        output = command("check", "--connect", config=ehr(server.url), expect=1)
    assert "refused the credentials; check auth" in output and "firewall" not in output


def test_each_failure_says_what_to_fix(command):
    dead, (_, port) = f"127.0.0.1:{free_port()}", os.openpty()
    with socket.create_server(("127.0.0.1", 0)) as taken, serial.Serial(os.ttyname(port), exclusive=True):
        more = oximeter("gone", "unplugged") + oximeter("busy", os.ttyname(port)) + oximeter("far", f"socket://{dead}")
        more += ehr(f"http://{dead}") + f'[web]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"'
        output = command("check", "--connect", config=ward_config(f"mqtt://{dead}", f"mllp://{dead}", more), expect=1)
    failures = dict(line.split(": ", 2)[1:] for line in output.splitlines() if line.startswith("FAILED"))
    assert "No such file or directory; plug the adapter in" in failures["devices.gone"]
    assert "in use by another program" in failures["devices.busy"]
    assert "another program listens" in failures["web.listen"]
    for key in ("devices.far", "devices.{bed}-monitor", "destinations.engine", "destinations.ehr"):
        assert "refused" in failures[key] and "; check" in failures[key]


def test_a_wrong_password_is_told_from_a_dead_broker(command, tmp_path):
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", tmp_path / "users", "box", "right"], check=True)
    with Mosquitto(tmp_path / "broker", settings=[f"password_file {tmp_path / 'users'}"]) as broker:
        config = f'state_dir = "state"\n{oximeter("a", broker.url)}topic = "a"\nusername = "box"\npassword_file = "p"'
        (tmp_path / "p").write_text("wrong\n")
        assert "login refused" in command("check", "--connect", config=config, expect=1)
        (tmp_path / "p").write_text("right\n")
        assert "accepts the login" in command("check", "--connect")


def test_a_running_daemon_keeps_its_ports_and_its_session(vitalgate, engine, tmp_path):
    _, port = os.openpty()
    tty.setraw(port)
    settings = ["allow_anonymous true", "use_username_as_clientid true", "log_type notice"]
    with Mosquitto(tmp_path / "broker", settings=settings) as broker, socket.create_server(("127.0.0.1", 0)) as far:
        more = oximeter("near", os.ttyname(port)) + oximeter("far", f"socket://127.0.0.1:{far.getsockname()[1]}")
        config = ward_config(broker.url, engine.url, more).replace("topic =", 'username = "box"\ntopic =')
        vitalgate.configure(config).start().wait_until_subscribed()
        wait_for(lambda: vitalgate.device("near")["state"] == vitalgate.device("far")["state"] == "waiting")
        with far.accept()[0]:
            assert vitalgate.run("check", "--connect").count("the running daemon has it open") == 3
            assert select.select([far], [], [], 0)[0] == []
        assert (tmp_path / "broker/mosquitto.log").read_text().count("New client connected") == 1
