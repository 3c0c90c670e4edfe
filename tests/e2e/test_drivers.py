"""Every driver through the real process, against its simulator, to receivers that we did not write."""

import re
import socket
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from adapter.links.settings import Device
from adapter.simulation.player import Player
from tests.support import fhir
from tests.support.hl7 import field
from tests.support.needs import shared
from tests.support.waiting import free_port, wait_for

PULSE, SPO2, TEMP, SYSTOLIC, PEEP = "149530", "150456", "150364", "150021", "151976"
OXIMETRY = {PULSE: (131, "MDC_DIM_BEAT_PER_MIN"), SPO2: (88, "MDC_DIM_PERCENT")}
MONITOR = OXIMETRY | {TEMP: (37.5, "MDC_DIM_DEGC"), SYSTOLIC: (142, "MDC_DIM_MMHG")}
PATIENT = {"hr": 130, "pulse": 131, "spo2": 88, "rr": 0, "temp": 37.5, "nibp_sys": 142, "nibp_dia": 81, "nibp_mean": 99}
FAHRENHEIT = {"columns": ["temp"], "units": {"temp": "degF"}, "simulated_line": "99.5", "poll": "R"}
# By driver: its options, what the chart must get, and the text of the device's own alarm.
WARD = {
    "json": ({}, MONITOR, None),
    "ascii-line": (FAHRENHEIT, {TEMP: MONITOR[TEMP]}, None),
    "masimo-ascii": ({}, OXIMETRY, None),
    "nellcor-ascii": ({}, OXIMETRY, None),
    "nonin": ({}, OXIMETRY, None),
    "draeger-medibus": ({}, OXIMETRY | {PEEP: (5.1, "MDC_DIM_CM_H2O")}, "APNEA"),  # 5 mbar
    "philips-intellivue": ({}, MONITOR, "SpO2 LOW"),
    "ge-s5": ({}, MONITOR, "SpO2 low"),
    "hl7-monitor": ({}, MONITOR, None),
}

# By driver: its options, the text of its own alarm, and the values by MDC or LOINC code that both charts must get.
BEDSIDE = {
    "puritan-bennett": ({}, "Apnoea", {PEEP: 5, "152664": 480, "16929196": 500}),
    "getinge-servo": ({"dialect": "sci"}, "Apnoea", {PEEP: 5, "152664": 480}),
    "medtronic-bis": ({"protocol": "binary"}, None, {"75918-3": 45, "153916": 28}),
    "capnostream": ({}, "no breath", {"151708": 41, "151562": 0, SPO2: 88}),
    "sentec": ({"co2_unit": "mmHg"}, None, {"151756": 42, PULSE: 131}),
    "bluetooth-health": ({}, None, {SYSTOLIC: 142, TEMP: 37.5, SPO2: 88}),
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return "true" if value is True else repr(value)


def start(vitalgate, engine, devices, **more_destinations):
    """Each device has a bed of its own name."""
    tables = {name: table | {"bed": name} for name, table in devices.items()}
    destination = {"format": "hl7-pcd", "url": engine.url, "min_interval": "0s"}
    settings = {"state_dir": "state", "timezone": "UTC", "rules": ["adult"], "devices": tables}
    settings["destinations"] = {"engine": destination, **more_destinations}
    vitalgate.configure("\n".join(f"{key} = {toml(value)}" for key, value in settings.items())).start()


def messages(engine, bed, kind):
    of_bed = (each for each in list(engine.accepted) if field(each.segment("PV1"), 3).split("^")[0] == bed)
    return [each for each in of_bed if kind in field(each.segment("MSH"), 9)]


def charted(engine, bed, code):
    rows = (row for message in messages(engine, bed, "R01") for row in message.segments("OBX"))
    return [(float(field(r, 5)), field(r, 6).split("^")[1]) for r in rows if field(r, 3).split("^")[0] == code]


def test_each_driver_charts_its_device_and_does_so_again_after_a_restart(vitalgate, engine, broker, tmp_path):
    devices = {name: {"driver": name, "url": str(tmp_path / name), "options": WARD[name][0]} for name in WARD}
    devices["json"] |= {"url": broker.url, "topic": "icu/7"}
    devices["hl7-monitor"]["url"] = f"listen://127.0.0.1:{free_port()}"
    patient = dict(PATIENT)
    with ExitStack() as stack:
        players = [
            stack.enter_context(Player(Device(**table, bed="B"), lambda _: patient, pty="://" not in table["url"]))
            for table in devices.values()
        ]
        start(vitalgate, engine, devices)
        for name, (_, wanted, alarm) in WARD.items():
            wait_for(lambda name=name, wanted=wanted: all(charted(engine, name, code) for code in wanted))
            assert {code: set(charted(engine, name, code)) for code in wanted} == {c: {v} for c, v in wanted.items()}
            if alarm:
                assert alarm in str(wait_for(lambda name=name: messages(engine, name, "R40"))[0])
        for name in ("json", "philips-intellivue", "hl7-monitor"):  # these have repeated their cuff result by now
            wait_for(lambda name=name: len(charted(engine, name, PULSE)) > 1)
            assert len(charted(engine, name, SYSTOLIC)) == 1
        status = vitalgate.status()
        assert {name: (d["state"], d["errors"]) for name, d in status["devices"].items()} == dict.fromkeys(
            WARD, ("live", {})
        )
        assert not [event for event in status["events"] if event["technical"]]

        for player in players:
            player.unplug()
        patient["pulse"] = 64
        earlier = len(charted(engine, "ascii-line", TEMP))
        for player in players:
            player.replug()
        for name in WARD.keys() - {"ascii-line"}:
            wait_for(lambda name=name: charted(engine, name, PULSE)[-1][0] == 64)
        wait_for(lambda: len(charted(engine, "ascii-line", TEMP)) > earlier + 1)
        assert [player.complaints for player in players] == [[]] * len(WARD)


def stored(observations, patient, code):
    observations = [each for each in observations if each["subject"]["reference"] == patient]
    parts = [part for each in observations for part in (each, *each.get("component", []))]
    return {part["valueQuantity"]["value"] for part in parts if code in {c["code"] for c in part["code"]["coding"]}}


@pytest.mark.timeout(300)
def test_the_rest_of_the_bedside_reaches_an_hl7_and_a_fhir_chart(vitalgate, engine, broker, tmp_path):
    devices = {name: {"driver": name, "url": str(tmp_path / name), "options": BEDSIDE[name][0]} for name in BEDSIDE}
    devices["bluetooth-health"] |= {"url": broker.url, "topic": "icu/7"}
    devices["sentec"]["url"] = f"socket://127.0.0.1:{free_port()}"
    system, patient = "urn:oid:2.999.1", PATIENT | {"etco2": 41}
    with ExitStack() as stack:
        server = stack.enter_context(fhir.medplum_server())
        references = {name: server.create_patient(system, name) for name in BEDSIDE}
        start(vitalgate, engine, devices, ehr={"format": "fhir", "url": server.url, "patient_system": system})
        for name in BEDSIDE:
            vitalgate.run(
                "patient", "assign", name, name, "--since", f"{datetime.now(UTC) - timedelta(hours=1):%FT%TZ}"
            )
        players = [
            stack.enter_context(Player(Device(**table, bed="B"), lambda _: patient, pty="://" not in table["url"]))
            for table in devices.values()
        ]
        for name, (_, alarm, wanted) in BEDSIDE.items():
            for code, value in wanted.items():
                assert {number for number, _ in wait_for(partial(charted, engine, name, code))} == {value}
            if alarm:
                wait_for(lambda name=name, alarm=alarm: alarm in " ".join(map(str, messages(engine, name, "R40"))))
        assert len(charted(engine, "bluetooth-health", SYSTOLIC)) == 1
        assert [player.complaints for player in players] == [[]] * len(BEDSIDE)
        # The server is slow, and searching it meanwhile would hold up the delivery.
        wait_for(lambda: vitalgate.destination("ehr")["queued"] == 0, seconds=180)
        observations = server.observations()
    for name, (_, _, wanted) in BEDSIDE.items():
        assert {code: stored(observations, references[name], code) for code in wanted} == {
            code: {value} for code, value in wanted.items()
        }
    fhir.assert_valid(observations)


def hl7(kind, *rows):
    return b"\x0b" + "\r".join([rf"MSH|^~\&|||||||ORU^R01|{kind}|P|2.3.1|", *rows]).encode() + b"\r\x1c\r"


def test_a_wrong_clock_costs_no_new_mindray_cuff_result_and_demo_data_is_not_charted(vitalgate, engine):
    def cuff(systolic, hours_ahead):
        measured = now + timedelta(hours=hours_ahead)
        return hl7(503, f"OBX||NM|170^Sys|2105|{systolic}||||||F||APERIODIC|{measured:%Y%m%d%H%M%S}")

    def pulse(rate, flag=""):
        return hl7(204, f"OBX||NM|161^PR|2103|{rate}|||{flag}|||F")

    now = datetime.now(UTC)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"socket://127.0.0.1:{server.getsockname()[1]}"
        start(vitalgate, engine, {"pds": {"driver": "hl7-monitor", "url": url}})
        with server.accept()[0] as monitor:
            monitor.sendall(cuff(101, 1) + cuff(102, 2) + cuff(102, 2) + pulse(60, "DEMO") + pulse(71))
            wait_for(lambda: charted(engine, "pds", PULSE) and charted(engine, "pds", SYSTOLIC))
            wait_for(lambda: not vitalgate.destination()["queued"])
    assert [value for code in (SYSTOLIC, PULSE) for value, _ in charted(engine, "pds", code)] == [102, 71]
    times = {field(message.segment("OBR"), 7) for message in messages(engine, "pds", "R01")}
    assert all(re.sub(r"\D", "", time)[:14] < f"{now + timedelta(minutes=5):%Y%m%d%H%M%S}" for time in times)


def test_real_monitors_show_no_error_but_their_cut_off_frames(vitalgate, engine):
    captures = {"ge-s5": "ge-s5/level9-no-ext2.bin", "philips-intellivue": "philips-intellivue/serial-a.bin"}
    streams = {name: shared(f"captures/{file}").read_bytes() for name, file in captures.items()}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in captures}
        urls = {name: f"socket://127.0.0.1:{server.getsockname()[1]}" for name, server in servers.items()}
        start(vitalgate, engine, {name: {"driver": name, "url": urls[name], "listen_only": True} for name in urls})
        for name, server in servers.items():
            monitor = stack.enter_context(server.accept()[0])
            wait_for(lambda name=name: vitalgate.device(name)["state"] == "waiting")
            monitor.sendall(streams[name])
            assert set(wait_for(lambda name=name: charted(engine, name, "147842"))) == {
                (78 if name == "ge-s5" else 60, "MDC_DIM_BEAT_PER_MIN")
            }
            assert vitalgate.device(name)["errors"].keys() <= {"bad length"}


def test_a_trolley_that_names_its_patients_and_their_beds_charts_each_equal_result_to_its_own(vitalgate, engine):
    port, morning = free_port(), datetime.now(UTC) - timedelta(hours=3)
    times = {"1001": morning, "1002": morning + timedelta(seconds=40)}
    trolley = {"driver": "hl7-monitor", "url": f"listen://127.0.0.1:{port}", "patient_from": "reading"}
    start(vitalgate, engine, {"trolley": trolley})
    with socket.create_connection(("127.0.0.1", port)) as monitor:
        for patient, taken in times.items():
            header = rf"MSH|^~\&|SPOT||||{datetime.now(UTC):%Y%m%d%H%M%S}||ORU^R01|{patient}|P|2.4"
            rows = [f"PID|||{patient}", f"PV1||I|W^{patient}", f"OBR||||SPOTCHECK|||{taken:%Y%m%d%H%M%S}"]
            rows += ["OBX||NM|0002-4a05^^MDIL||176|mmHg|||||F|||||N7", "OBX||NM|0002-4a06^^MDIL||98|mmHg|||||F"]
            monitor.sendall(b"\x0b" + "\r".join([header, *rows]).encode() + b"\r\x1c\r")
            assert b"MSA|AA" in monitor.recv(4096)
    wait_for(lambda: len(engine.accepted) == 2)
    assert [field(each.segment("PID"), 3).split("^")[0] for each in engine.accepted] == ["1001", "1002"]
    for message, taken in zip(engine.accepted, times.values(), strict=True):
        (row,) = (row for row in message.segments("OBX") if field(row, 3).startswith(SYSTOLIC))
        assert (field(row, 5), field(row, 14)[:14], field(row, 16)) == ("176", f"{taken:%Y%m%d%H%M%S}", "N7")
