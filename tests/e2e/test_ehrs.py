"""Hospitals' specifications, met by the configurations of docs/ehrs.md alone, through the real daemon."""

import re
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from tests.support.adt import AdtFeed
from tests.support.ehrs import Epic, OpenMrs, OracleHealth
from tests.support.hl7 import Hl7Server, field
from tests.support.mosquitto import Mosquitto
from tests.support.needs import ROOT
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import wait_for

CODES = {
    "flowsheet.csv": "channel,code,system\nhr,8,urn:oid:2.999.3\nspo2,10,urn:oid:2.999.3\nnibp_sys,5,urn:oid:2.999.3\n",
    "mnemonics.csv": "channel,code,unit_text\nhr,VS.PULSE,BPM\nspo2,VS.O2SAT,\nacvpu,NEURO.LOC,\n",
    "concepts.csv": "channel,code\nhr,5087\nspo2,5092\nnibp_sys,5085\nnibp_dia,5086\n",
}
READING = {"hr": 72, "spo2": 97, "nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 93, "acvpu": "A"}


def worked_examples(receivers):
    blocks = re.findall(r"(?s)```toml\n(\[destinations\.([\w-]+)\].*?)```", (ROOT / "docs/ehrs.md").read_text())
    return [
        re.sub(r'url = ".*"', f'url = "{receivers[name].url}"\nretry.max_wait = "50ms"', block)
        for block, name in blocks
        if name in receivers
    ]


def open_ward(stack, folder, receivers):
    broker, feed = stack.enter_context(Mosquitto(folder / "broker")), AdtFeed()
    devices = ward_config(broker.url, "").partition("[destinations")[0]
    gate = Vitalgate(folder / "site").configure("\n".join([devices, feed.config, *worked_examples(receivers)]))
    for name, text in CODES.items():
        (gate.folder / name).write_text(text)
    stack.callback(gate.stop)
    gate.start().wait_until_subscribed()
    return SimpleNamespace(broker=broker, feed=feed, gate=gate, at=int(time.time()) - 20, receivers=receivers)


def is_drained(gate):
    return all(it["acknowledged"] and not it["queued"] for it in gate.status()["destinations"].values())


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """One reading has gone to all six, and each FHIR server has lost its answer to the second Observation."""
    with ExitStack() as stack:
        receivers = {f"{name}-hl7": stack.enter_context(Hl7Server()) for name in ("epic", "oracle", "meditech")}
        for name, kind in {"epic": Epic, "oracle": OracleHealth, "openmrs": OpenMrs}.items():
            ehr = receivers[name] = stack.enter_context(kind())
            ehr.admit("MRN-A", "VISIT-MRN-A")
            ehr.lose_answers = {2}
        ward = open_ward(stack, tmp_path_factory.mktemp("ehrs"), receivers)
        ward.feed.send("A01", "MRN-A", "ICU^07", ward.at - 60)
        ward.broker.publish("icu/07/vitals", READING | {"time": ward.at * 1000 + 250})
        wait_for(lambda: is_drained(ward.gate))
        yield ward


def read_back(ward, name, *numbers):
    """The first message as python-hl7 parsed it, and these fields of the rows of all messages."""
    messages = ward.receivers[name].accepted
    rows = [tuple(field(row, number) for number in numbers) for it in messages for row in it.segments("OBX")]
    return messages[0], sorted(rows)


def test_a_specification_in_the_manner_of_epic(ward):
    message, rows = read_back(ward, "epic-hl7", 3, 2, 5, 11, 14)
    local = f"{datetime.fromtimestamp(ward.at, ZoneInfo('America/Chicago')):%Y%m%d%H%M%S}"
    wanted = {"MSH.F11": "T", "MSH.F12": "2.3", "PID.F3": "MRN-A", "PID.F18": "VISIT-MRN-A", "PV1.F3": "07-monitor"}
    assert {place: message[place] for place in wanted} == wanted
    assert field(message.segment("OBR"), 4) == "VITALS^Vital signs"
    assert [(code.partition("^")[0], *rest) for code, *rest in rows] == [
        ("10", "NM", "97", "F", local),
        ("5", "ST", "120/80", "F", local),
        ("8", "NM", "72", "F", local),
    ]


def test_a_specification_in_the_manner_of_oracle_health(ward):
    message, rows = read_back(ward, "oracle-hl7", 2, 5, 14)
    assert list(dict.fromkeys(field(it, 0) for it in message)) == ["MSH", "PID", "PV1", "ORC", "OBR", "OBX", "ZDV"]
    assert [field(message.segment("PID"), number) for number in (3, 5, 7, 18)] == [
        *("MRN-A^^^GH^MRN", "QUARTZ^ZEPHYR^^^^^L", "19470823", "ACCOUNT-MRN-A^^^GENERAL^FIN")
    ]
    assert [str(message.segment(it)) for it in ("PV1", "ORC", "ZDV")] == [
        *("PV1|1|I|ICU^07^^GENERAL", "ORC|RE", "ZDV|07-monitor^07")
    ]
    assert {at for _, _, at in rows} == {f"{datetime.fromtimestamp(ward.at, UTC):%Y%m%d%H%M%S}.250+0000"}
    assert [(kind, value.partition("^")[0]) for kind, value, _ in rows] == [
        ("CE", "248234008"),
        *(("NM", value) for value in ("120", "72", "80", "93", "97")),
    ]


def test_a_specification_in_the_manner_of_meditech(ward):
    message, rows = read_back(ward, "meditech-hl7", 3, 2, 5, 6, 14)
    minute = f"{datetime.fromtimestamp(ward.at, UTC):%Y%m%d%H%M}"
    assert (message["MSH.F12"], field(message.segment("PID"), 3)) == ("2.3.1", "ACCOUNT-MRN-A")
    assert rows == [
        ("NEURO.LOC", "ST", "A", "", minute),
        ("VS.O2SAT", "ST", "97", "%", minute),
        ("VS.PULSE", "ST", "72", "BPM", minute),
    ]


def charted(ehr):
    def values(it):
        return [part["valueQuantity"]["value"] for part in it.get("component", [it])]

    return sorted((it["code"]["coding"][0]["code"], *values(it)) for it in ehr.observations)


@pytest.mark.parametrize(
    ("name", "chart"),
    [
        ("epic", [("10", 97), ("5", 120, 80), ("8", 72)]),
        ("oracle", [("2708-6", 97), ("85354-9", 120, 80), ("8867-4", 72)]),
        ("openmrs", [("5085", 120), ("5086", 80), ("5087", 72), ("5092", 97)]),
    ],
)
def test_each_fhir_stand_in_has_every_value_once_despite_a_lost_answer(ward, name, chart):
    assert charted(ward.receivers[name]) == chart
    assert ward.gate.destination(name)["parked"] == 0


def test_check_finds_what_the_worked_examples_need_and_spec_describes_each(ward):
    assert ward.gate.run("check", "--connect").count("is reached; nothing was sent") == 6
    assert "`59189` at `code/instant`" in ward.gate.run("spec", "epic")


def test_an_unknown_patient_waits_alone_and_a_wrong_chart_is_listed_for_correction_by_hand(tmp_path):
    with ExitStack() as stack:
        ehr = stack.enter_context(OracleHealth())
        ehr.admit("MRN-B")
        ward = open_ward(stack, tmp_path, {"oracle": ehr})

        def chart():
            return [(it["subject"]["reference"][-1], it["valueQuantity"]["value"]) for it in ehr.observations]

        ward.feed.send("A01", "MRN-A", "ICU^07", ward.at - 100)
        ward.feed.send("A03", "MRN-A", "ICU^07", ward.at - 10)
        ward.feed.send("A01", "MRN-B", "ICU^07", ward.at - 5)
        ward.broker.publish("icu/07/vitals", {"time": ward.at - 15, "hr": 61}, {"time": ward.at, "hr": 82})
        wait_for(lambda: chart() == [("B", 82)])
        wait_for(lambda: any("does not know 1 patient" in it for it in ward.gate.status()["problems"]))
        ehr.admit("MRN-A")
        wait_for(lambda: chart() == [("B", 82), ("A", 61)])

        ehr.admit("MRN-C")
        since = datetime.fromtimestamp(ward.at - 2, UTC).isoformat()
        ward.gate.run("patient", "assign", "ICU^07", "MRN-C", "--since", since)
        said = ward.gate.run("patient", "retract", "--yes")
        assert re.search(r"oracle cannot withdraw(?s:.*)MRN-B .* hr 82", said)
        wait_for(lambda: chart()[2:] == [("C", 82)])
        assert "MRN-B" in ward.gate.run("patient", "misplaced")
        ward.gate.run("patient", "retract", "--yes")
        ward.gate.run("patient", "retract", "--yes", "--dismiss")
        assert "MRN-B" not in ward.gate.run("patient", "misplaced")
        wait_for(lambda: is_drained(ward.gate))
        assert (len(chart()), ward.gate.destination("oracle")["parked"]) == (3, 0)
