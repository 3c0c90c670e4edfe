"""A trolley, a wearable and a central station with 40 beds, in the real process, through an outage and a restart."""

import json
import time
from datetime import UTC, datetime

import hl7
from hl7.client import MLLPClient

from tests.delivery.rig import START_MS
from tests.patients.rig import adt_message, mrg, pid
from tests.support.adt import AdtFeed, patient_of
from tests.support.hl7 import field, readings
from tests.support.needs import shared
from tests.support.waiting import free_port, wait_for

SITE = """
state_dir = "state"
[devices."central-{{device}}"]
driver = "hl7-monitor"
url = "listen://127.0.0.1:{station}"
bed = "4W^{{device}}"
options.device_field = "PV1-3.3"
[devices.trolley]
driver = "hl7-monitor"
url = "listen://127.0.0.1:{trolley}"
patient_from = "reading"
options.spot = true
[devices.patch]
driver = "json"
url = "{broker}"
topic = "patch"
patient_from = "association"
[destinations.engine]
format = "hl7-pcd"
url = "{engine}"
send = ["vitals"]
min_interval = "0s"
retry.max_wait = "100ms"
"""
BEDS = range(1, 41)


def report(second, patient, bed, rate, nurse=""):
    time_text = f"{datetime.fromtimestamp(second, UTC):%Y%m%d%H%M%S%z}"
    return "\r".join(
        [
            f"MSH|^~\\&|MONITOR||||{time_text}||ORU^R01^ORU_R01|{second}-{bed}-{rate}|P|2.6",
            f"PID|||{patient}",
            f"PV1||I|{bed}",
            f"OBR|1|||||{time_text}|{time_text}",
            f"OBX|1|NM|147842^MDC_ECG_HEART_RATE^MDC||{rate}|264864^MDC_DIM_BEAT_PER_MIN^MDC|||||R|||{time_text}||{nurse}",
        ]
    )


def send(port, *messages):
    with MLLPClient("127.0.0.1", port) as client:
        for message in messages:
            answer = hl7.parse(client.send_message(message).strip(b"\x0b\x1c\r").decode())
            assert field(answer.segment("MSA"), 1) in ("AA", "CA")


def start(vitalgate):
    vitalgate.start().wait_until_subscribed()
    wait_for(lambda: vitalgate.status()["adt"]["state"] == "listening")


def test_each_kind_of_device_reaches_its_patient_through_an_outage_and_a_restart(vitalgate, broker, engine, tmp_path):
    feed, ports, t0 = AdtFeed(), {"station": free_port(), "trolley": free_port()}, int(time.time()) - 60
    start(vitalgate.configure(SITE.format(broker=broker.url, engine=engine.url, **ports) + feed.config))
    (tmp_path / "census.csv").write_text("Bed;MRN;Since\n" + "".join(f"4W^{bed};P{bed};10m ago\n" for bed in BEDS))
    assert "40 beds changed" in vitalgate.run("patient", "import", tmp_path / "census.csv", "--yes")
    vitalgate.run("patient", "attach", "patch", "P1", "--since", "5m ago")
    engine.stop()

    send(ports["station"], *(report(t0, f"P{bed}", f"4W^^{bed}", 60 + bed) for bed in BEDS))
    send(
        ports["trolley"], report(t0, "P7", "", 150, "N1"), report(t0, "P8", "", 150, "N2"), report(t0 + 1, "", "", 151)
    )
    broker.publish("patch", {"time": t0, "hr": 160})
    wait_for(lambda: vitalgate.destination()["queued"] == 44)
    feed.send("A03", "P2", "4W^2", t0 + 5)
    feed.send("A02", "P1", "4W^2", t0 + 10)
    vitalgate.kill()
    broker.publish("patch", {"time": t0 + 20, "hr": 161})
    start(vitalgate)
    send(ports["station"], report(t0 + 20, "P1", "4W^^2", 170), report(t0 + 20, "P4", "4W^^3", 171))
    send(ports["trolley"], report(t0 + 20, "P2", "", 152))
    wait_for(lambda: (vitalgate.destination()["queued"], vitalgate.destination()["held"]) == (46, 2))
    engine.start()
    wait_for(lambda: len(engine.accepted) == 46)

    found = [(*readings(it).values(), patient_of(it), field(it.segment("PV1"), 3)) for it in engine.accepted]
    assert sorted(found, key=str) == sorted(
        [
            *((60.0 + bed, f"P{bed}", f"4W^{bed}") for bed in BEDS),
            *((150.0, "P7", "4W^7"), (150.0, "P8", "4W^8"), (151.0, None, "")),
            *((160.0, "P1", "4W^1"), (161.0, "P1", "4W^2"), (170.0, "P1", "4W^2")),
        ],
        key=str,
    )
    nurses = {field(row, 16) for it in engine.accepted for row in it.segments("OBX") if field(row, 5) == "150"}
    assert nurses == {"N1", "N2"}
    at = datetime.fromtimestamp(t0 + 20, UTC).isoformat()
    assert "held, since the device names another patient" in vitalgate.run("explain", "central-3", "--at", at)
    assert "names a patient who was discharged" in vitalgate.run("explain", "trolley", "--at", at)
    assert "acknowledged, for patient P1" in vitalgate.run("explain", "patch", "--at", at)

    assert "2 messages went" in vitalgate.run("patient", "attach", "patch", "P9", "--since", "5m ago")
    misplaced = json.loads(vitalgate.run("patient", "misplaced", "patch", "--json"))
    assert [(it["sent_as"], it["belongs_to"]) for it in misplaced] == [("P1", "P9")] * 2
    vitalgate.run("patient", "retract", "patch", "--yes")
    wait_for(lambda: len(engine.accepted) == 50)
    assert sorted(map(patient_of, engine.accepted[46:])) == ["P1", "P1", "P9", "P9"]
    assert "Traceback" not in vitalgate.log


def test_a_census_with_one_bad_row_changes_nothing(vitalgate, tmp_path):
    vitalgate.configure('state_dir = "state"\npatients.beds = ["4W^*"]')
    (tmp_path / "census.csv").write_text("bed,id\n4w^1,P1\n5W^1,P2\n")
    assert "row 3: no configured device is at bed '5W^1'" in vitalgate.run(
        "patient", "import", tmp_path / "census.csv", "--yes", expect=2
    )
    (tmp_path / "census.csv").write_text("bed,id\n4w^1,P1\n")
    assert "BECOMES" in vitalgate.run("patient", "import", tmp_path / "census.csv", expect=1)  # nobody says yes
    assert json.loads(vitalgate.run("patient", "list", "--json")) == []


def test_the_field_inputs_of_adt_leave_the_right_patients(vitalgate):
    folder, feed = shared("field-inputs"), AdtFeed()
    start(vitalgate.configure('state_dir = "state"' + feed.config + 'beds = ["ICU^*"]\nretention = "36500d"'))
    for name in ("older-merge", "update-names-other-bed", "unit-with-oid"):
        frames = (folder / f"adt-{name}.mllp").read_bytes().decode().split("\x1c")
        send(feed.port, *filter(None, (frame.strip("\x0b\r\n") for frame in frames)))
    stays = json.loads(vitalgate.run("patient", "list", "--json"))
    assert {stay["bed"]: stay["patient"] for stay in stays} == {"ICU^01": "500100", "ICU^03": "500300"}
    assert list(vitalgate.status()["conflicts"]) == ["ICU^02"]


def test_a_census_shows_the_beds_it_empties_and_the_rows_that_are_out_of_date(vitalgate, tmp_path):
    feed, census, then = AdtFeed(), tmp_path / "census.csv", time.time() - 600
    start(vitalgate.configure('state_dir = "state"' + feed.config + 'beds = ["4W^*"]'))
    feed.send("A01", "OLD", "4W^1", then)
    feed.send("A03", "GONE", "4W^2", then)
    send(feed.port, adt_message("A40", then + 60 - START_MS / 1000, pid("NEW"), mrg("OLD")))
    census.write_text("bed,id\n4W^3,OLD\n4W^4,NEW\n")
    assert "4W^3 and 4W^4 have the same patient" in vitalgate.run("patient", "import", census, "--yes", expect=2)
    census.write_text("bed,id\n4W^3,OLD\n4W^4,GONE\n")
    _, merged, gone, emptied, total = vitalgate.run("patient", "import", census, "--yes").splitlines()
    assert merged.split()[:3] == ["4W^3", "nobody", "NEW"] and "OLD has been merged" in merged
    assert "the feed has discharged this patient" in gone
    assert emptied.split()[:3] == ["4W^1", "NEW", "nobody"] and total.startswith("3 beds changed")
    assert "Nothing to change" in vitalgate.run("patient", "import", census, "--yes")
    assert "4W^5: patient NEW" in vitalgate.run("patient", "assign", "4W^5", "OLD")
