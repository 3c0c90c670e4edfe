import json
import os
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer
from serial.tools.list_ports_common import ListPortInfo
from typer.testing import CliRunner

from adapter.cli.commissioning.findings import Findings
from adapter.cli.decode import decode
from adapter.cli.ports import describe_ports
from adapter.cli.probe import probe
from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError
from adapter.links.settings import Device
from adapter.simulation.player import Player
from tests.support.needs import program, shared
from tests.support.waiting import free_port, wait_for

VITALGATE = [sys.executable, "-m", "adapter"]


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return SimpleNamespace(status=result.exit_code, out=result.stdout, err=result.stderr)


def decoded(driver, file, *arguments):
    result = run(decode, "--driver", driver, file, "--json", *arguments)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def of(channel, rows):
    return [row for row in rows if row["channel"] == channel]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "capture"


def test_decode_gives_a_repeated_cuff_result_once_at_its_own_time():
    rows = decoded("hl7-monitor", shared("captures/hl7-monitors/nihon-kohden-bsm3562-simulation.mllp"))
    assert of("nibp_sys", rows) == [
        {"channel": "nibp_sys", "value": 136, "unit": "mm[Hg]", "time": "2026-11-21T13:18:33"}
    ]
    assert [(row["value"], row["unit"]) for row in of("hr", rows)] == [(80, "/min")] * 3


def test_decode_reads_a_log_in_hex_and_gives_waveforms_as_samples():
    log = shared("captures/draeger-medibus/atlan-realtime-a.txt")
    blocks = of("paw", decoded("draeger-medibus", log, "--option", 'waveforms=["paw","flow","o2"]'))
    assert sum(len(block["samples"]) for block in blocks) == 45
    assert not any("value" in block for block in blocks)


def test_decode_names_the_option_that_a_log_of_curves_needs():
    result = run(decode, "--driver", "draeger-medibus", shared("captures/draeger-medibus/atlan-realtime-a.txt"))
    assert result.status == 1
    assert "curves need the option waveforms" in result.out


@pytest.mark.parametrize(
    "reads",
    [[b'{"hr": 6', b'1}\n{"hr": 62}\n'], [b'{"hr": 61}', b'{"hr": 62}']],
    ids=["stream", "payloads"],
)
def test_decode_knows_a_log_without_being_told(file, reads):
    file.write_text("".join(f"12:00 rx: {read.hex(' ')}\r\n" for read in reads))
    assert [row["value"] for row in decoded("json", file)] == [61, 62]


def test_decode_reads_datagrams_and_shows_no_demo_value():
    rows = decoded("philips-intellivue", shared("captures/philips-intellivue/udp-a.txt"))
    assert of("hr", rows)
    assert {value for row in rows for value in row.get("samples", [row.get("value")])} == {None}


def test_decode_names_channels_as_the_catalogue_does_and_keeps_faults_off_its_json(file):
    file.write_text(
        '{"Heart Rate": 70, "nbp_sys": 120, "odd": 1}\n{oops}\n{"time": 1775217910, "nbp_sys": 120, "spo2": null}\n'
    )
    result = run(decode, "--driver", "json", file, "--json")
    assert [tuple(json.loads(line).values()) for line in result.out.splitlines()] == [
        ("hr", 70, "/min", None),
        ("nibp_sys", 120, "mm[Hg]", None),
        ("odd", 1, None, None),
        ("spo2", None, "%", "2026-04-03T12:05:10+00:00"),
    ]
    assert result.err == "skipped: not JSON\nNot in the catalogue, so not charted: odd\n"


def test_decode_shows_texts_and_patients_and_keeps_each_patients_cuff_result(file):
    lines = [{"id": 1, "by": "N7", "nibp_sys": 120, "vent_mode": "PCV"}, {"id": 2, "nibp_sys": 120, "temp_probe": 37}]
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    options = "-o", "patient_key=id", "-o", "operator_key=by"
    assert run(decode, "--driver", "json", file, *options).out.splitlines() == [
        "patient 1  operator N7  nibp_sys 120 mm[Hg], vent_mode PCV",
        "patient 2  nibp_sys 120 mm[Hg], temp_probe 37 Cel",
        "Used by no rule or vital-signs code: temp_probe, vent_mode",
    ]
    mode = {"channel": "vent_mode", "value": "PCV", "unit": None, "time": None}
    assert of("vent_mode", decoded("json", file, *options)) == [
        mode | {"patient": "1", "operator": "N7", "setting": True}
    ]


def test_decode_keeps_a_devices_text_from_steering_the_terminal(file):
    file.write_bytes(b"\x0bMSH|^~\\&|||||||ORU^R01|54|P|2.3.1|\rOBX||CE|2||1^\x1b[2J\r\x1c\r")
    assert run(decode, "--driver", "hl7-monitor", file).out == "alarms: \\x1b[2J (medium)\n"


def test_decode_fails_when_nothing_decodes(file):
    file.write_bytes(bytes(range(256)))
    result = run(decode, "--driver", "draeger-medibus", file, "--json")
    assert (result.status, result.out) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format", "hex"], "line 3 is not bytes in hex"),
        (["--option", "variant"], "KEY=VALUE"),
        (["--option", "varient=x"], "did you mean 'variant'"),
        (["--option", "variant=x", "--option", "variant=x"], "given once"),
        (["--option", 'waveforms=["ecg"]'], "choose from paw"),
    ],
)
def test_decode_names_the_cause_of_a_mistake(file, arguments, cause):
    file.write_text("\ufeff12:00 rx: 1b 51  # a note\r\n\r\nRX 1B 5\r\n")
    with pytest.raises(UsageError, match=cause):
        run(decode, "--driver", "draeger-medibus", file, *arguments)


def test_ports_shows_stable_names_and_warns_where_adapters_share_one(tmp_path):
    def adapter(name, serial_number, location):
        port = ListPortInfo(str(tmp_path / name), skip_link_detection=True)
        port.vid, port.pid, port.serial_number, port.location = 1, 2, serial_number, location
        (tmp_path / "by-path").mkdir(exist_ok=True)
        (tmp_path / "by-path" / location).symlink_to(port.device)
        return port

    twins = [adapter("tty0", "01", "1-1"), adapter("tty1", "01", "1-2")]
    two_ports = [adapter("tty2", "A7", "1-3:1.0"), adapter("tty3", "A7", "1-3:1.1")]
    assert ["shares" in line for line in describe_ports(twins, tmp_path)] == [False, False, True] * 2
    assert list(describe_ports(two_ports, tmp_path))[1::2] == [f"  {tmp_path}/by-path/1-3:1.{n}" for n in (0, 1)]
    assert "no stable name" in list(describe_ports(two_ports, tmp_path / "none"))[1]


def playing(tmp_path, driver, patient):
    return Player(Device(driver=driver, url=str(tmp_path / "port"), bed="B"), lambda _: patient, pty=True)


def test_probe_watches_a_configured_device_and_writes_a_capture_that_decode_reads(tmp_path, file):
    config = tmp_path / "site.toml"
    config.write_text('state_dir = "state"\n[devices.vent]\ndriver = "draeger-medibus"\nurl = "port"\nbed = "ICU^1"\n')
    with playing(tmp_path, "draeger-medibus", {"rr": 17}) as player:
        result = run(probe, "vent", "-c", config, "--seconds", 2.5, "--capture", file)
    assert (result.status, player.complaints) == (0, [])
    for text in (
        "Simulated ventilator (ventilator)",
        "vent_mode VC-CMV",
        "< 01",
        "rr 17 /min",
        "fio2_setting 35 %",
        "Working: ",
    ):
        assert text in result.out
    assert {row["value"] for row in of("rr", decoded("draeger-medibus", file))} == {17}
    with pytest.raises(UsageError, match="File exists"):
        run(probe, "vent", "-c", config, "--capture", file)
    with pytest.raises(UsageError, match="did you mean 'vent'"):
        run(probe, "vemt", "-c", config)


@pytest.mark.parametrize(
    ("played", "verdict"),
    [
        (None, "No link: "),
        ("philips-intellivue", "Silent: "),
        ("json", "Bytes, but no valid frames: check the baud rate and parity (now 2400 baud"),
        ("hl7-monitor", "Frames, but no valid values"),
    ],
)
def test_probe_tells_where_the_data_stops(tmp_path, played, verdict):
    player = playing(tmp_path, played or "json", {"spo2": None})
    if played:
        player.replug()
    result = run(probe, tmp_path / "port", "--driver", "hl7-monitor", "--baud", 2400, "--listen-only", "--seconds", 1)
    player.unplug()
    assert result.status == 1
    assert result.out.splitlines()[-1].startswith(verdict)


def test_probe_finds_a_port_that_gives_only_waveforms_working(tmp_path):
    device = Device(driver="puritan-bennett", url=str(tmp_path / "port"), bed="B", options={"port": "waveform"})
    simulator = device.driver_class.simulator(device.options, dict, None)
    findings = Findings(device, standard_catalogue(), [])
    for output in device.make_driver().on_bytes(b"".join(simulator.on_tick(1000)), 0):
        findings.add(output)
    assert findings.summary()[-1] == "Working: flow, paw"


@pytest.fixture
def broker():
    port = free_port()

    def answers():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("mosquitto"), "-p", str(port)], stderr=subprocess.DEVNULL) as process:
        wait_for(answers)
        yield f"mqtt://127.0.0.1:{port}"
        process.terminate()


def test_a_simulator_on_a_topic_is_probed_and_captured(broker, file):
    device = Device(driver="hl7-monitor", url=broker, topic="icu/7/hl7", bed="B")
    with Player(device, lambda _: {"hr": 64}):
        result = run(
            probe, broker, "--driver", "hl7-monitor", "--topic", "icu/+/hl7", "--seconds", 2, "--capture", file
        )
    assert "Working: hr" in result.out
    assert {row["value"] for row in decoded("hl7-monitor", file, "--format", "payloads")} == {64}


@pytest.mark.parametrize(("said", "status"), [(b"\x1b\x516C\r", 0), (b"\x1b\x5100\r", 1)])
def test_simulate_prints_its_port_and_fails_on_a_complaint(tmp_path, said, status):
    link = tmp_path / "ventilator"
    command = [*VITALGATE, "simulate", "draeger-medibus", "--link", link]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().strip() == str(link.resolve())
            with os.fdopen(os.open(link, os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as port:
                port.write(said)
                while port.read(1) != b"\x01":
                    pass
        finally:
            process.send_signal(signal.SIGTERM)
        assert ("complaint: bad checksum" in process.stderr.read()) == bool(status)
    assert (process.returncode, link.is_symlink()) == (status, False)
