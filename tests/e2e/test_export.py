"""`export` and `queue resend --delivered`, through the real process."""

import csv
import io
import json
import time

import pytest

from tests.delivery.rig import QUICK, labels, timed
from tests.support.adt import heart_rates
from tests.support.hl7 import Hl7Server
from tests.support.process import ward_config
from tests.support.waiting import wait_for

RULE = '[rules.fast]\npriority = "high"\ntext = "=1+1;@SUM(A1)"\nsteps = [{ when = "hr > 150" }]\n'


def exported(site, *options):
    return list(csv.DictReader(io.StringIO(site.run("export", *options))))


def deliver(site, broker, bed, *payloads):
    before = site.destination()["delivered"]
    broker.publish(f"icu/{bed}/vitals", *payloads)
    wait_for(lambda: site.destination()["delivered"] >= before + len(payloads))


def test_an_export_has_patient_and_outcome_holds_no_formula_and_replays_to_the_same_event(vitalgate, broker, engine):
    rules = vitalgate.folder / "rules.toml"
    rules.write_text(RULE)
    vitalgate.configure(ward_config(broker.url, engine.url, 'min_interval = "0s"', top='rules = ["rules.toml"]'))
    vitalgate.run("patient", "assign", "ICU^01", "--since", "10m ago", "+P1")
    vitalgate.start().wait_until_subscribed()
    now = int(time.time())
    deliver(vitalgate, broker, "02", {"time": now - 9, "spo2": 97})
    deliver(vitalgate, broker, "01", {"time": now - 9, "hr": 70, "temp": 36.6}, {"time": now - 8, "hr": 160})
    wait_for(lambda: vitalgate.destination()["delivered"] == 4)

    rows = exported(vitalgate)
    assert [(it["bed"], it["patient"], it["hr [/min]"], it["spo2 [%]"], it["temp [Cel]"]) for it in rows[::3]] == [
        ("ICU^01", "'+P1", "70", "", "36.6"),
        ("ICU^02", "", "", "97", ""),
    ]
    (event,) = [row for row in rows if row["event"]]
    assert (event["event text"], event["event values"], event["hr [/min]"]) == ("'=1+1;'@SUM(A1)", "hr=160", "")
    assert {row["outcome"] for row in rows} == {"engine: delivered"}
    assert len(exported(vitalgate, "--since", event["time"])) == len(exported(vitalgate, "--until", event["time"])) == 2

    vitalgate.stop()
    file = vitalgate.folder / "export.csv"
    file.write_text(vitalgate.run("export"))
    assert "'bed' changes; use one file a patient" in vitalgate.run("replay", file, "--rules", rules, expect=2)
    file.write_text(vitalgate.run("export", "--bed", "ICU^01"))
    said = vitalgate.run("replay", file, "--rules", rules, "--json")
    (replayed,) = [json.loads(line) for line in said.splitlines() if line.startswith("{")]
    assert (replayed["rule"], replayed["time"]) == ("fast", event["time"])
    assert [it["action"] for it in json.loads(vitalgate.run("audit", "--json"))].count("export") == 5


@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_delivered_messages_go_again_with_their_ids_and_bytes_to_one_destination(vitalgate, broker, engine, daemon):
    with Hl7Server() as other:
        more = f'{QUICK}\n[destinations.other]\nformat = "hl7-pcd"\nurl = "{other.url}"\n{QUICK}'
        vitalgate.configure(ward_config(broker.url, engine.url, more)).start().wait_until_subscribed()
        deliver(vitalgate, broker, "01", *timed(60, ago=50), *timed(70, 71, ago=20))
        deliver(vitalgate, broker, "02", *timed(80))
        wait_for(lambda: vitalgate.destination("other")["delivered"] == 4)
        since = exported(vitalgate)[1]["time"]
        if daemon == "stopped":
            vitalgate.stop()
        command = ("queue", "resend", "--delivered", "--bed", "ICU^01", "--since", since, "-d", "engine")
        unanswered = vitalgate.run(*command, expect=1)
        assert "Send 2 delivered messages to engine again?" in unanswered and "give --yes" in unanswered
        assert "2 messages queued again" in vitalgate.run(*command, "--yes")
        if daemon == "stopped":
            vitalgate.start()
        wait_for(lambda: len(engine.payloads) == 6 and vitalgate.destination()["delivered"] == 4)
        assert engine.payloads[4:] == engine.payloads[1:3] and labels(engine.messages[4:]) == ["01:70", "01:71"]
        assert len(other.payloads) == 4
    assert vitalgate.run("audit").count("2 delivered messages to engine") == 1


def test_what_went_without_a_patient_goes_again_under_one_and_what_is_now_nobodys_stays(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK))
    vitalgate.run("patient", "assign", "ICU^02", "P2", "--since", "10m ago")
    vitalgate.start().wait_until_subscribed()
    deliver(vitalgate, broker, "01", *timed(70))
    deliver(vitalgate, broker, "02", *timed(80))
    vitalgate.run("patient", "assign", "ICU^01", "P1", "--since", "10m ago")
    vitalgate.run("patient", "release", "ICU^02", "--since", "5m ago")
    assert "1 message queued again" in vitalgate.run("queue", "resend", "--delivered", "--yes")
    wait_for(lambda: len(engine.accepted) == 3)
    assert heart_rates(engine.accepted) == ["70 None", "80 P2", "70 P1"]
    assert len({str(message.segment("MSH")[10]) for message in engine.accepted}) == 3
    assert exported(vitalgate)[1]["outcome"] == "engine: delivered (sent under another patient)"


def test_a_period_that_reaches_back_further_than_the_store_is_named(vitalgate, broker, engine):
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK, top='store.keep_delivered = "1s"'))
    vitalgate.start().wait_until_subscribed()
    broker.publish("icu/01/vitals", {"time": time.time() - 1800, "hr": 70})
    wait_for(lambda: vitalgate.ask("purged_until"))
    assert "may be missing" in vitalgate.run("export", "--since", "1h ago")
    assert "may be missing" in vitalgate.run("queue", "resend", "--delivered", "--since", "1h ago", expect=1)
    assert "may be missing" not in vitalgate.run("export", "--since", "10m ago")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("queue resend --delivered --all", 2, "takes no ids"),
        ("queue resend --all --since 02:00", 2, "go with --delivered"),
        ("queue resend --delivered --yes", 1, "kept for up to 7 d"),
        ("export --bed WARD^01", 2, "no configured device"),
        ("export --since 2026-01-02T00:00 --until 2026-01-01T00:00", 2, "later than --since"),
    ],
)
def test_a_slip_is_named(vitalgate, words, status, message):
    vitalgate.configure(ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1"))
    assert message in vitalgate.run(*words.split(), expect=status)
