"""Real captures and a real recording, through the real process, to receivers that we did not write."""

import csv
import os
import time
import tty
from datetime import datetime

from tests.support import fhir
from tests.support.hl7 import assert_valid, field, readings
from tests.support.needs import shared
from tests.support.process import ward_config
from tests.support.waiting import wait_for

MDC = {"hr": "147842", "pulse": "149530", "spo2": "150456", "rr": "151562", "etco2": "151708", "pi": "150488"}


def of_kind(engine, kind, bed):
    return [m for m in engine.accepted if kind in field(m.segment("MSH"), 9) and bed in field(m.segment("PV1"), 3)]


def measured(message):
    stamp = next(field(row, 14) for row in message.segments("OBX") if field(row, 14))
    return datetime.strptime(stamp, "%Y%m%d%H%M%S.%f%z" if "." in stamp else "%Y%m%d%H%M%S%z").timestamp()


def stored(server, patient):
    """The numbers that a FHIR server holds for a patient, by time and MDC code; events apart."""
    numbers = {}
    for observation in server.observations():
        if observation["subject"]["reference"] == patient and "valueQuantity" in observation:
            at = datetime.fromisoformat(observation["effectiveDateTime"]).timestamp()
            code = observation["code"]["coding"][-1]["code"]
            numbers.setdefault(at, {})[code] = observation["valueQuantity"]["value"]
    return numbers


def test_serial_captures_and_a_recording_reach_both_receivers(vitalgate, broker, engine):
    with shared("recordings/uw_100004.clean.csv").open() as file:
        rows = [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    start = int(time.time()) - len(rows) - 5
    device, port = os.openpty()
    tty.setraw(port)
    with fhir.medplum_server() as server:
        patients = {name: server.create_patient("urn:oid:2.999.1", name) for name in ("P7", "P8")}
        more = f"""
            beds = ["ICU^08"]

            [destinations.every-sample]
            format = "hl7-oru"
            version = "2.5.1"
            url = "{engine.url}"
            min_interval = "0s"
            beds = ["ICU^07"]

            [destinations.ehr]
            format = "fhir"
            url = "{server.url}"
            patient_system = "urn:oid:2.999.1"

            [devices.oximeter]
            driver = "masimo-ascii"
            url = "{os.ttyname(port)}"
            bed = "ICU^07"
        """
        vitalgate.configure(ward_config(broker.url, engine.url, more, top='rules = ["adult"]'))
        vitalgate.run("patient", "assign", "ICU^08", "P8", "--since", datetime.fromtimestamp(start).astimezone())
        vitalgate.start().wait_until_subscribed()
        vitalgate.run("patient", "assign", "ICU^07", "P7")

        wait_for(lambda: vitalgate.device("oximeter")["state"] == "waiting")
        for name in ("rad8-steady", "rad8-no-sensor", "rad8-alarm", "radical7-rainbow"):
            os.write(device, shared(f"captures/masimo/{name}.txt").read_bytes())
        broker.publish("icu/08/vitals", *(row | {"time": start + row["time"]} for row in rows))
        wait_for(lambda: vitalgate.device("08-monitor").get("samples") == sum(len(row) - 1 for row in rows))
        wait_for(lambda: not any(d["queued"] for d in vitalgate.status()["destinations"].values()))

        lines = [(97, 3.6), (96, 3.95), (96, 4.25), (96, 3.19), (97, 2.41), (57, 7.02), (123, 0.55)]
        from_serial = [readings(m) for m in of_kind(engine, "R01", "07") if readings(m)]
        assert from_serial == [{"59408-5": 98, "8889-8": pulse, "61006-3": pi} for pulse, pi in lines]
        assert list(stored(server, patients["P7"]).values()) == [{MDC["spo2"]: 98, MDC["pulse"]: 97, MDC["pi"]: 3.6}]

        due = {start + row["time"]: {MDC[name]: row[name] for name in row.keys() - {"time"}} for row in rows[::60]}
        assert {measured(m): readings(m) for m in of_kind(engine, "R01", "08")} == due
        assert {field(m.segment("PID"), 3).split("^")[0] for m in of_kind(engine, "R01", "08")} == {"P8"}
        assert stored(server, patients["P8"]) == due

        desaturations = [m for m in of_kind(engine, "R40", "08") if "MDC_EVT_DESAT" in str(m) and "|start|" in str(m)]
        assert [measured(message) - start for message in desaturations] == [513]
        fhir.assert_valid(server.observations())
    for payload in engine.payloads[::5]:
        assert_valid(payload)
    assert vitalgate.stop() == 0
    assert "P7" not in vitalgate.log and "P8" not in vitalgate.log
