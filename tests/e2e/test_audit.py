"""The audit log, and the question that `queue discard` asks, through the real process."""

import json
import os
import subprocess

import pytest

from tests.delivery.rig import QUICK, timed
from tests.support.process import COMMAND, ward_config
from tests.support.waiting import wait_for


def at_a_terminal(site, words, typed):
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed)
    try:
        command = [*COMMAND, *words.split(), "-c", site.file]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.fixture
def site(vitalgate, broker, engine, monkeypatch):
    """A running daemon with three parked messages of patient P1."""
    monkeypatch.setenv("SUDO_USER", "nurse")
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK + "retry.attempts = 1"))
    vitalgate.run("patient", "assign", "ICU^01", "P1", "--since", "10m ago")
    engine.answer = "AE"
    vitalgate.start().wait_until_subscribed()
    broker.publish("icu/01/vitals", *timed(70, 71, 72))
    wait_for(lambda: vitalgate.destination()["parked"] == 3)
    return vitalgate


def test_each_change_is_listed_with_its_user(site, engine):
    engine.answer = "AA"
    site.run("queue", "discard", "1")
    site.run("queue", "resend", "--all")
    wait_for(lambda: site.destination()["delivered"] == 2)
    site.run("patient", "release", "ICU^01", "--since", "5m ago")
    site.run("patient", "retract", "--yes")
    site.reload()
    site.stop()

    entries = json.loads(site.run("audit", "--json"))
    assert [(it["user"], it["action"], it["bed"], it["patient_id"]) for it in entries] == [
        ("nurse", "assign", "ICU^01", "P1"),
        ("nurse", "discard", "", ""),
        ("nurse", "resend", "", ""),
        ("nurse", "release", "ICU^01", ""),
        ("nurse", "retract", "ICU^01", "P1"),
        ("(signal)", "reload", "", ""),
    ]
    table = site.run("audit", "--bed", "ICU^02", "--since", "1h ago")
    assert "2 messages: all parked" in table and "P1" not in table
    assert site.run("audit", "--until", "1h ago", "--json").strip() == "[]"


def test_discarding_asks_at_a_terminal(site):
    refused = at_a_terminal(site, "queue discard --all", b"n\n")
    assert "Discard 3 messages" in refused.stdout and refused.returncode == 1 and site.destination()["parked"] == 3
    assert "1 message discarded" in at_a_terminal(site, "queue discard 1", b"y\n").stdout
    assert at_a_terminal(site, "queue discard --all --yes", b"").stdout == "2 messages discarded.\n"
