"""The audit log, and the question that `queue discard` asks, through the real process."""

import json
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest

from tests.delivery.rig import QUICK, timed
from tests.support.process import COMMAND, Vitalgate, ward_config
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


def test_what_is_parked_while_the_question_stands_is_not_discarded(site, broker):
    keyboard, terminal = os.openpty()
    command = [*COMMAND, "queue", "discard", "--all", "-c", site.file]
    with (
        os.fdopen(terminal) as stdin,
        subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as asking,
        os.fdopen(keyboard, "wb", 0) as keys,
    ):
        assert asking.stdout.read(18) == b"Discard 3 messages"
        broker.publish("icu/01/vitals", {"time": time.time(), "hr": 73})
        wait_for(lambda: site.destination()["parked"] == 4)
        keys.write(b"y\n")
        assert b"3 messages discarded" in asking.stdout.read()
    assert site.destination()["parked"] == 1


def test_a_script_that_has_closed_its_input_is_not_asked(site):
    command = [*COMMAND, "queue", "discard", "--all", "-c", site.file]
    assert subprocess.check_output(["sh", "-c", '"$@" <&-', "sh", *command]) == b"3 messages discarded.\n"


@pytest.mark.parametrize("words", ["export", "audit", "audit --json"])
def test_output_that_does_not_fit_on_its_disk_is_named_as_incomplete(vitalgate, words):
    vitalgate.configure(ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1"))
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, *words.split(), "-c", vitalgate.file]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "the output is incomplete: No space left on device\n")


def test_a_store_that_cannot_be_written_can_still_be_exported_and_backed_up(site, tmp_path):
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    exported = site.run("export")
    assert exported.count("engine: parked") == 3 and "This export is not in the audit log" in exported
    assert "This backup is not in the audit log" in site.run("backup", tmp_path / "backup.db")
    new_box = Vitalgate(tmp_path / "new").configure(site.file.read_text())
    assert "3 waiting messages" in new_box.run("restore", tmp_path / "backup.db")


def test_discarding_asks_at_a_terminal(site):
    refused = at_a_terminal(site, "queue discard --all", b"n\n")
    assert "Discard 3 messages" in refused.stdout and refused.returncode == 1 and site.destination()["parked"] == 3
    assert "1 message discarded" in at_a_terminal(site, "queue discard 1", b"y\n").stdout
    assert at_a_terminal(site, "queue discard --all --yes", b"").stdout == "2 messages discarded.\n"
