"""A cuff's memory through a real broker and the real process."""

import struct
from datetime import UTC, datetime, timedelta

from tests.support.hl7 import field
from tests.support.waiting import wait_for

TOPIC = "a4:c1/BloodPressure/BloodPressureMeasurement"
SYSTOLIC = "150021"


def result(systolic, measured):
    return ",".join(map(str, struct.pack("<B3HH5B", 2, systolic, 70, 0, *measured.timetuple()[:6])))


def charted(engine):
    return [
        (float(field(row, 5)), field(message.segment("OBR"), 7)[:14], "P7" in str(message.segment("PID")))
        for message in list(engine.accepted)
        for row in message.segments("OBX")
        if field(row, 3).startswith(SYSTOLIC)
    ]


def test_a_stored_burst_is_charted_once_at_its_own_times_and_for_whoever_was_there(vitalgate, engine, broker):
    now = datetime.now(UTC).replace(microsecond=0)
    arrived = now - timedelta(hours=10, minutes=30)
    memory = [(100 + hours, now - timedelta(hours=hours)) for hours in range(1, 31)]
    burst = [result(*each) for each in memory]
    vitalgate.configure(f"""
        state_dir = "state"
        timezone = "UTC"

        [devices.cuff]
        driver = "bluetooth-health"
        url = "{broker.url}"
        topic = "a4:c1/BloodPressure/{{characteristic}}"
        bed = "ICU^07"
        options = {{ encoding = "decimal" }}

        [destinations.engine]
        format = "hl7-pcd"
        url = "{engine.url}"
    """)
    vitalgate.run("patient", "assign", "ICU^07", "P7", "--since", arrived)
    vitalgate.start().wait_until_subscribed()
    broker.publish(TOPIC, *burst)
    wait_for(lambda: len(charted(engine)) == len(memory))
    broker.publish(TOPIC, *burst, result(98, now + timedelta(hours=2)), result(99, now))
    wait_for(lambda: 99 in [systolic for systolic, *_ in charted(engine)] and not vitalgate.destination()["queued"])
    expected = [(systolic, f"{time:%Y%m%d%H%M%S}", time >= arrived) for systolic, time in [(99, now), *memory]]
    assert sorted(charted(engine)) == expected
    assert vitalgate.device("cuff")["errors"] == {"cannot be dated": 1}
