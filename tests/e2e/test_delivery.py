"""The queue's commands and several destinations, through the real process."""

import json
import time

import pytest

from tests.delivery.rig import QUICK, labels, timed
from tests.support.hl7 import Hl7Server, field, readings
from tests.support.process import ward_config
from tests.support.waiting import wait_for

HR, SPO2 = "147842", "150456"
RULE = '[rules.fast]\npriority = "high"\nsteps = [{ when = "hr > 150" }]\n'


def control_id(message):
    return field(message.segment("MSH"), 10)


def destination(name, url, more):
    return f'\n[destinations.{name}]\nformat = "hl7-pcd"\nurl = "{url}"\nmin_interval = "0s"\n{more}\n'


@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_parked_messages_are_listed_shown_discarded_and_resent(vitalgate, broker, engine, daemon):
    codes = vitalgate.folder / "codes.csv"
    codes.write_text("channel,code\nhr,TYPO\n")
    settings = QUICK + 'retry.attempts = 1\ncodes = "codes.csv"'
    vitalgate.configure(ward_config(broker.url, engine.url, settings, format_name="hl7-oru"))
    vitalgate.start().wait_until_subscribed()
    engine.answer = "AE"
    now = int(time.time())
    payloads = [{"hr": 70}, {"spo2": 97}, {"hr": 72}]
    broker.publish("icu/01/vitals", *({"time": now + n} | values for n, values in enumerate(payloads)))
    wait_for(lambda: vitalgate.destination()["parked"] == 3)
    miscoded, sound, unwanted = map(control_id, engine.messages)
    engine.answer = "AA"
    codes.write_text("channel,code\nhr,0008\n")
    vitalgate.reload() if daemon == "running" else vitalgate.stop()

    parked = json.loads(vitalgate.run("queue", "list", "--json"))
    assert [(job["state"], job["message_id"], job["values"]) for job in parked] == [
        ("parked", *each) for each in zip((miscoded, sound, unwanted), payloads, strict=True)
    ]
    shown = vitalgate.run("queue", "show", miscoded.lower())
    assert "TYPO" in shown and f"MSA|AE|{miscoded}" in shown and f"{miscoded}: refused" in shown
    said = vitalgate.run("queue", "discard", f"#{parked[2]['id']}", "999", expect=1)
    assert "1 message discarded" in said and "1 of those named" in said
    assert "2 messages queued again" in vitalgate.run("queue", "resend", "--all")

    if daemon == "stopped":
        assert vitalgate.run("queue", "list", "--state", "queued").count("ICU^01") == 2
        vitalgate.start()
    wait_for(lambda: vitalgate.destination()["delivered"] == 2)
    corrected, unchanged = engine.accepted
    assert readings(corrected) == {"0008": 70} and control_id(corrected) not in (miscoded, sound, unwanted)
    assert control_id(unchanged) == sound and engine.payloads[-1] == engine.payloads[1]
    report = vitalgate.destination()
    assert report["queued"] == report["parked"] == 0
    assert [(each["cause"], each["count"]) for each in report["discards"]] == [("operator", 1)]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("discard", 2, "give --all"),
        ("resend --all -d engin", 2, "'engine'"),
        ("show NOSUCH", 1, "no message 'NOSUCH'"),
    ],
)
def test_a_slip_in_a_queue_command_is_named(vitalgate, words, status, message):
    vitalgate.configure(ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1"))
    assert message in vitalgate.run("queue", *words.split(), expect=status)


def test_a_held_message_without_a_bed_is_listed_with_its_device(vitalgate, broker, engine):
    patch = f'[devices.patch]\ndriver = "json"\nurl = "{broker.url}"\ntopic = "p"\npatient_from = "association"\n'
    config = ward_config(broker.url, engine.url, 'unassigned = "hold"') + patch
    vitalgate.configure(config).start().wait_until_subscribed()
    broker.publish("p", {"hr": 70})
    wait_for(lambda: "device patch" in vitalgate.run("queue", "list"))


def test_each_destination_gets_its_share_and_a_stalled_one_disturbs_none(vitalgate, broker, engine):
    (vitalgate.folder / "rules.toml").write_text(RULE)
    with Hl7Server() as bed, Hl7Server() as channel, Hl7Server() as events:
        engine.answer = "stall"
        more = QUICK + 'ack_timeout = "1h"\n'
        more += destination("bed", bed.url, 'beds = ["ICU^02"]\nsend = ["vitals", "events"]')
        more += destination("channel", channel.url, 'channels = ["spo2"]\nsend = ["vitals"]')
        more += destination("events", events.url, 'send = ["events"]')
        vitalgate.configure(ward_config(broker.url, engine.url, more, top='rules = ["rules.toml"]'))
        vitalgate.start().wait_until_subscribed()
        for name in ("01", "02"):
            broker.publish(f"icu/{name}/vitals", *(payload | {"spo2": 97} for payload in timed(70, 160, ago=1)))

        def counts():
            return {name: (d["delivered"], d["queued"]) for name, d in vitalgate.status()["destinations"].items()}

        wait_for(lambda: counts() == {"engine": (0, 4), "bed": (3, 0), "channel": (4, 0), "events": (2, 0)})
        assert sorted(labels(bed.accepted)) == ["02:160", "02:70", "02:event"]
        assert [readings(message) for message in channel.accepted] == [{SPO2: 97}] * 4
        assert labels(events.accepted) == ["01:event", "02:event"]

        engine.answer = "AA"
        engine.stop()
        engine.start()
        wait_for(lambda: counts()["engine"] == (4, 0))
        assert labels(engine.accepted) == ["01:70", "01:160", "02:70", "02:160"]
        assert readings(engine.accepted[0]) == {HR: 70, SPO2: 97}
