"""The real `vitalgate demo`, as a newcomer runs it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from itertools import count
from urllib.request import ProxyHandler, build_opener

import pytest

from adapter.core.model import Arrival
from adapter.core.times import HOUR, SECOND
from adapter.pipeline.intake.clock import DeviceClock
from adapter.simulation.demo.plan import Plan, made_up
from tests.support.hl7 import assert_valid
from tests.support.needs import shared
from tests.support.process import COMMAND
from tests.support.waiting import wait_for

SUMMARY = re.compile(r"(\d+) samples read; (\d+) messages published, (\d+) acknowledged, (\d+) lost")


@pytest.fixture
def start(tmp_path):
    """Starts a demo, after running `prelude` in its process. None may leave a file behind."""
    scratch, started = tmp_path / "t", []
    scratch.mkdir()

    def start(*words, prelude="", env=None, stdout=subprocess.PIPE):
        command = (
            [sys.executable, "-c", f"{prelude}\nfrom adapter.__main__ import main\nmain()"] if prelude else COMMAND
        )
        env = os.environ | {"TMPDIR": str(scratch)} | (env or {})
        words = [*command, "demo", *map(str, words)]
        started.append(subprocess.Popen(words, stdout=stdout, stderr=subprocess.PIPE, text=True, env=env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
    assert not list(scratch.iterdir())


def finish(process, expect=0):
    output, errors = process.stdout.read(), process.stderr.read()
    assert (process.wait(), errors) == (expect, ""), output
    return output


def read_until(process, text):
    return next(line for line in process.stdout if text in line)


def summary(output):
    return tuple(map(int, SUMMARY.search(output).groups()))


def test_two_short_demos_at_once_each_tell_the_whole_story(start):
    for output in [finish(process) for process in (start("--seconds", 3), start("--seconds", 3, "--no-browser"))]:
        story, _ = output.split("\n\n", 1)
        assert all(re.fullmatch(r"\d\d:\d\d:\d\d [ -~]+", line) for line in story.split("\n"))
        samples, *messages = summary(output)
        # Two beds: 10 to the engine and 4 to FHIR each; and a start and an end to both. The ventilator keeps live pace.
        ventilated = re.findall(r"(engine|ehr) +accepted ICU\^09 .*: vent_mode A/C, rr_total 15, vt_exp 480", story)
        assert set(ventilated) == {"engine", "ehr"}
        assert messages == [32 + len(ventilated), 32 + len(ventilated), 0]
        polls, rest = divmod(samples - (46 * (2 + 9) + 3), 16)  # the cuff is read once; a poll gives 16 values
        assert (polls > 0, rest) == (True, 0)
        assert re.findall(r"engine accepted ICU\^07 second (\d+)", story) == [str(s) for s in range(0, 46, 5)]
        assert re.findall(r"ehr +accepted ICU\^08 second (\d+)", story) == ["0", "15", "30", "45"]
        assert "ICU^07 desaturation detected at second 21" in story
        assert "received ORU^R40 for ICU^07: Patient alert, start: Desaturation" in story
        assert "stored an Observation for DEMO-07: Desaturation, start" in story
        assert re.search(r"goes down.*is back.*second 30 \(backlog\).*backlog of \d+ has arrived", story, re.DOTALL)

        segments = re.findall(r" hl7 +(.*)", story)
        assert_valid("".join(f"{segment}\r" for segment in segments).encode())
        assert [segment.split("|")[10] for segment in segments if segment.startswith("MSH")] == ["D"]


def test_a_real_recording_gives_its_desaturation_and_stays_behind_the_clock(start):
    output = finish(start("--recording", shared("recordings/uw_100004.clean.csv"), "--speed", 300))
    assert re.findall(r"(\S+) desaturation detected at second (\d+) of the recording", output) in (
        [("ICU^07", "513"), ("ICU^08", "513")],
        [("ICU^08", "513"), ("ICU^07", "513")],
    )
    for receiver in ("engine", "ehr"):
        assert re.findall(rf"{receiver} +accepted ICU\^08 second (\d+)", output) == [str(s) for s in range(0, 961, 60)]
    began = datetime.strptime(re.search(r"OBR\|.*\|(\d{14}\+0000)", output)[1], "%Y%m%d%H%M%S%z")
    assert (datetime.now().astimezone() - began).total_seconds() >= 1014
    assert summary(output)[3] == 0


def test_what_a_receiver_acknowledges_and_does_not_keep_is_lost(start):
    forgetful = """
from adapter.simulation.fhir_server import FhirServer
from adapter.simulation.demo.hospital import Hospital
receive, write = Hospital._receive, FhirServer._write
Hospital._receive = lambda self, message: b"R40" in message.payload or receive(self, message)
FhirServer._write = lambda self, o, request: "201 Created" if "Heart rate" in str(o) else write(self, o, request)
"""
    output = finish(start("--seconds", 2, prelude=forgetful), expect=1)
    assert re.search(r"engine +\d+ +\d+ +2\nehr +\d+ +\d+ +4\n", output)
    ventilated = output.count("accepted ICU^09")
    assert summary(output)[1:] == (32 + ventilated, 26 + ventilated, 6)


def test_the_page_is_served_and_ctrl_c_in_the_outage_loses_nothing(start):
    process = start(
        "--seconds", 600, "--speed", 1, prelude="import adapter.simulation.demo.plan as p; p._OUTAGE = 0, 1"
    )
    page = read_until(process, "status page").split()[-1]
    read_until(process, "destination engine is down")
    with build_opener(ProxyHandler({})).open(page) as response:
        assert b"vitalgate" in response.read()
    process.send_signal(signal.SIGINT)
    output = finish(process)
    _, published, acknowledged, lost = summary(output)
    assert "has arrived at the engine" in output and published == acknowledged >= 4 and lost == 0


def test_a_terminal_gets_the_board_and_a_browser_and_a_closed_pipe_ends_quietly(start, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" >> "$0.log"\n')
    browser.chmod(0o700)
    desktop = {"DISPLAY": ":99", "BROWSER": str(browser), "TERM": "xterm", "COLUMNS": "120"}
    master, slave = os.openpty()
    watched, piped = start("--seconds", 2, env=desktop, stdout=slave), start(env=desktop)
    os.close(slave)
    read_until(piped, "status page")
    piped.stdout.close()
    seen = b""
    with suppress(OSError), os.fdopen(master, "rb", 0) as terminal:
        while chunk := terminal.read(4096):
            seen += chunk
    screen = re.sub(r"\x1b\[[\d;?]*\w", "", seen.decode())
    assert watched.wait() == 0 and summary(screen)[3] == 0
    assert re.search(r"ICU\^07 +oximeter, serial +.*spo2 \d+", screen)
    assert piped.stderr.read() == ""
    opened = wait_for(lambda: (log := tmp_path / "browser.log").exists() and log.read_text())
    assert opened.split() == re.findall(r"status page: (\S+)", screen)


@pytest.mark.parametrize(
    ("words", "content", "cause"),
    [
        (["--seconds", 0], None, "--seconds must be from 1 to"),
        (["--speed", "nan"], None, "--speed must be from 0.1 to"),
        (["--seconds", 7200, "--speed", 1.03], None, "takes for a wrong clock"),
        (["--recording", "missing.csv"], None, "missing.csv"),
        ([], "time,spo2\n0,97\n1,97\n2,high\n", "row 4"),
        ([], "time,colour\n0,3\n1,4\n", "for the demo, edit the file"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(start, tmp_path, words, content, cause):
    if content:
        (tmp_path / "bad.csv").write_text(content)
    process = start(*words, *(["--recording", tmp_path / "bad.csv"] if content else []))
    output, errors = process.communicate()
    assert (process.returncode, output) == (2, "") and cause in errors and "Traceback" not in errors


def test_without_the_extra_it_says_what_to_install(start):
    process = start(prelude="import sys; sys.modules['amqtt'] = None")
    assert "pip install '.[demo]'" in process.communicate()[1] and process.returncode == 2


@pytest.mark.parametrize("speed", [0.1, 0.9, 1, 1.1, 60])
def test_no_pace_runs_ahead_or_looks_like_a_clock_fault(speed):
    now_ms, plan, clock = 1_800_000_000_500, Plan((), HOUR, speed), DeviceClock()
    for offset_ms in range(0, HOUR + 1, SECOND):
        device_ms, wall_ms = plan.origin_ms(now_ms) + offset_ms, now_ms + round(offset_ms / speed)
        clock.watch(device_ms, Arrival(wall_ms, wall_ms - now_ms))
        assert device_ms <= wall_ms and not clock.fault


def test_a_long_run_has_its_first_outage_as_early_as_the_default_one():
    def first_outage_s(plan):
        return next(second for second in count() if plan.engine_is_down(second * SECOND))

    assert first_outage_s(made_up(3600, None)) == first_outage_s(made_up(None, None)) == 27
