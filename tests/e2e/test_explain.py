"""`vitalgate explain`, asked about one night that has every answer in it."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.adt import AdtFeed
from tests.support.hl7 import Hl7Server, field, readings
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import free_port, wait_for

ZONE = ZoneInfo("Asia/Kolkata")
SPO2 = "150456"


class Night:
    """By minute: 0 no patient; 1 to 3 valid; 4 probe off; 5 silent; 6 refused by the engine; 7 another's patient."""

    def __init__(self, vitalgate, engine):
        self.vitalgate, self.engine = vitalgate, engine
        self.t0 = (int(time.time()) // 60 - 30) * 60

    def clock(self, minute, second=0):
        return f"{datetime.fromtimestamp(self.t0 + 60 * minute + second, ZONE):%H:%M:%S}"

    def explain(self, minute, channel="spo2", second=None):
        at = self.clock(minute)[:5] if second is None else self.clock(minute, second)
        return self.vitalgate.run("explain", "ICU^07", "--at", at, *(["--channel", channel] if channel else []))


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder, feed = tmp_path_factory.mktemp("night"), AdtFeed()
    vitalgate = Vitalgate(folder / "site")
    refuses_88 = Hl7Server(answer=lambda message: "AE" if readings(message).get(SPO2) == 88 else "AA")
    with Mosquitto(folder / "broker") as broker, refuses_88 as engine:
        night = Night(vitalgate, engine)
        settings = f"""
            send = ["vitals"]
            retry.attempts = 1

            [destinations.away]
            format = "hl7-pcd"
            url = "mllp://127.0.0.1:{free_port()}"
            unassigned = "hold"
            min_interval = "5m"
            send = ["vitals"]

            [destinations.pulses]
            format = "hl7-pcd"
            url = "{engine.url}"
            channels = ["pulse"]
            send = ["vitals"]
            {feed.config}
        """
        vitalgate.configure(ward_config(broker.url, engine.url, settings, top=f'timezone = "{ZONE}"'))
        try:
            vitalgate.start().wait_until_subscribed()
            feed.send("A01", "MRN-A", "ICU^07", night.t0 + 60)
            spo2 = {0: 95, 1: 96, 2: 97, 3: 98, 4: None, 6: 88, 7: 93}
            seconds = [60 * minute + second for minute in spo2 for second in range(5, 60, 5)]
            broker.publish("icu/07/vitals", *({"time": night.t0 + s, "hr": 70, "spo2": spo2[s // 60]} for s in seconds))
            wait_for(lambda: (vitalgate.destination()["delivered"], vitalgate.destination()["parked"]) == (6, 1))
            since = {"since_ms": 1000 * (night.t0 + 7 * 60), "until_ms": None, "now_ms": int(1000 * time.time())}
            vitalgate.ask("assign", bed="ICU^07", patient_id="MRN-B", user="night-nurse", **since)
            yield night
        finally:
            vitalgate.kill()


def test_acknowledged_with_the_message_the_ack_and_who_assigned_the_patient(night):
    said = night.explain(2)
    assert f"Destination engine: spo2 97 of {night.clock(2, 5)} is acknowledged, for patient MRN-A." in said
    assert "Patient: MRN-A from" in said and "assigned by the ADT feed (user clerk)" in said
    assert "Device 07-monitor: valid readings of spo2" in said
    (message,) = (m for m in night.engine.accepted if readings(m).get(SPO2) == 97)
    assert all(str(segment) in said for segment in message)
    assert f"MSA|AA|{field(message.segment('MSH'), 10)}" in said
    assert "Destination pulses: not sent. Its configuration leaves these readings out" in said


def test_throttled_names_the_gate_and_the_value_that_went_instead(night):
    said = night.explain(2, second=30)
    last = f"The last before then, spo2 97 of {night.clock(2, 5)}, is acknowledged"
    assert f"Destination engine: throttled. It takes one value every 60 s. {last}" in said
    assert "Destination away: throttled. It takes one value every 5 min." in said


def test_unassigned_is_sent_without_a_patient_or_held(night):
    said = night.explain(0)
    assert "Patient: unassigned\n" in said
    assert "is acknowledged without a patient" in said
    assert f"Destination away: spo2 95 of {night.clock(0, 5)} is held, as it has no patient" in said


def test_invalid_gives_the_cause_and_spares_the_other_channels(night):
    assert "Destination engine: nothing to send" in night.explain(4)
    said = night.explain(4, channel=None)
    assert f"invalid spo2 from {night.clock(4, 5)} to {night.clock(4, 55)}: no value from the device" in said
    assert f"Destination engine: hr 70 of {night.clock(4, 5)} is acknowledged" in said
    assert "Destination pulses: nothing to send" in said


def test_a_time_before_the_record_is_not_called_silent_or_unassigned(night):
    said = night.vitalgate.run("explain", "ICU^07", "--at", "1.3.2020 2:14 am")
    assert said.splitlines()[1:] == ["Nothing is on record: what has been delivered is kept for 7 d."]


def test_silent_says_since_when(night):
    said, last = night.explain(5), night.clock(4, 55)
    assert f"Device 07-monitor: silent, or vitalgate was not running. Its last reading on record is of {last}" in said
    assert "throttled" not in said


def test_a_channel_that_the_device_did_not_give_is_not_called_silence(night):
    assert "Device 07-monitor: no new nibp_sys in that time" in night.explain(2, "NIBP_SYS")


def test_parked_shows_the_refusal_and_queued_the_way_on(night):
    said = night.explain(6)
    assert f"Destination engine: spo2 88 of {night.clock(6, 5)} is parked. Cause: " in said
    assert "MSA|AE|" in said
    assert f"Destination away: spo2 88 of {night.clock(6, 5)} is queued." in said


def test_the_wrong_patient_is_named_also_after_the_daemon_has_stopped(night):
    night.vitalgate.stop()
    said = night.explain(7)
    assert "Patient: MRN-B from" in said and "assigned by hand (user night-nurse)" in said
    assert "is acknowledged under the wrong patient, MRN-A. `vitalgate patient retract`" in said
