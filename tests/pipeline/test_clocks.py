"""Whose time is charted, and what wrong clocks cannot do."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from adapter.driver import Readings
from tests.pipeline.rig import Box

ADULT = 'rules = ["adult"]'
BERLIN = 'timezone = "Europe/Berlin"'


def test_a_backlog_gives_what_the_live_stream_gave(tmp_path):
    live, late = (Box(tmp_path, top=ADULT, destination="") for _ in range(2))
    course = [85 if 100 <= second < 130 else 97 for second in range(400)]
    late.wait(3600)
    for second, spo2 in enumerate(course):
        live.stream(1, spo2=spo2)
        late.send(second, spo2=spo2)
        late.now += 0.01
    assert late.vitals == live.vitals
    assert live.times == list(range(0, 400, 60))
    assert late.story("desaturation") == live.story("desaturation") == [("start", 115), ("end", 140)]


def test_a_clock_that_runs_ahead_is_reported_and_both_times_are_kept(tmp_path):
    box = Box(tmp_path)
    box.stream(3, skew=24 * 60, hr=70)
    assert box.last_body.device_ms == (box.start + 2 + 24 * 60) * 1000
    assert box.device.intake.clock.skew_ms == 24 * 60 * 1000
    box.stream(2, hr=70)
    assert box.times == [0, 1, 2, 3, 4]
    assert box.story("clock-skew") == [("start", 0), ("end", 3)]


def test_a_clock_that_stays_behind_for_a_minute_at_live_pace_is_a_fault(tmp_path):
    box = Box(tmp_path)
    box.stream(62, skew=-24 * 60, hr=70)
    assert box.times == [second - 24 * 60 for second in range(60)] + [60, 61]
    assert box.story("clock-skew") == [("start", 60)]


def test_the_gateways_clock_can_be_chosen(tmp_path):
    box = Box(tmp_path, device='clock = "gateway"')
    box.stream(2, skew=-30, hr=70)
    assert (box.times, box.events) == ([0, 1], [])


@pytest.mark.parametrize("step", [-3600, -600, 600, 86400])
def test_a_device_clock_that_jumps_neither_fires_a_rule_nor_silences_a_channel(tmp_path, step):
    box = Box(tmp_path, top=ADULT)
    box.stream(5, spo2=85)
    box.stream(20, skew=step, spo2=85)
    assert box.times == list(range(25))
    assert box.story("desaturation") == [("start", 15)]


@pytest.mark.parametrize("step", [-600, 600])
def test_an_old_cuff_result_before_a_clock_fault_does_not_silence_the_rules(tmp_path, step):
    box = Box(tmp_path, top=ADULT)
    for skew in [0] * 5 + [step] * 20:
        now_ms = (box.start + box.now + skew) * 1000
        box.report(Readings({"spo2": 85}, time=now_ms))
        box.report(Readings({"nibp_sys": 120, "nibp_dia": 80}, time=now_ms, measured=(box.start - 1800) * 1000))
        box.wait(1)
    assert box.story("desaturation") == [("start", 15)]


def test_a_redelivery_is_no_step_back(tmp_path):
    box = Box(tmp_path)
    box.stream(200, hr=70)
    for second in range(100, 200):
        box.send(second, waited=True, hr=70)
    box.stream(10, hr=70)
    assert box.times[-10:] == list(range(200, 210))
    assert not box.events


def test_one_absurd_time_does_not_cost_the_backlog_behind_it(tmp_path):
    box = Box(tmp_path)
    box.wait(600)
    for second in (0, 1, 10**7, 3, 4):
        box.send(second, waited=True, hr=70)
    assert (box.times, box.faults) == ([0, 1, 3, 4], {"cannot be dated": 1})


def test_a_payload_with_no_time_that_waited_is_counted_and_not_charted(tmp_path):
    box = Box(tmp_path)
    box.send(waited=True, hr=70)
    assert (box.vitals, box.faults) == ([], {"cannot be dated": 1})


def test_a_retained_message_counts_only_if_its_own_time_is_fresh_and_new(tmp_path):
    box = Box(tmp_path)
    for at in (None, -86400, -2, -2):
        box.send(at, retained=True, pulse=72)
    assert (box.times, box.faults) == ([-2], {"stale retained message": 3})


@pytest.mark.parametrize("step", [-600, 14 * 86400])
def test_a_step_of_the_boxs_clock_neither_fires_a_rule_nor_silences_a_channel(tmp_path, step):
    box = Box(tmp_path, top=ADULT, destination='min_interval = "10s"')
    box.stream(5, skew=None, spo2=85)
    box.wall_error = step
    box.stream(20, skew=None, spo2=85)
    assert box.times == [0, step + 5, step + 15]
    assert [(event.name, event.time_ms / 1000 - box.start) for event in box.events] == [("desaturation", step + 15)]


def test_a_box_that_boots_behind_does_not_blame_the_devices_clock(tmp_path):
    box = Box(tmp_path)
    box.wall_error = -14 * 86400
    box.clock.arrival()
    box.clock.resume((box.start - 60) * 1000)
    box.stream(3, hr=70)
    box.wall_error = 0
    box.stream(3, hr=70)
    assert (box.times, box.events) == ([0, 1, 2, 3, 4, 5], [])


@pytest.mark.parametrize("waited", [False, True])
def test_the_hour_that_comes_twice_gives_rising_instants(tmp_path, waited):
    start = int(datetime(2026, 10, 24, 23, 50, tzinfo=UTC).timestamp())
    box = Box(tmp_path, top=BERLIN, device='silent_after = "0s"', start=start)
    for second in range(0, 140 * 60, 60):
        box.now = 150 * 60 if waited else second
        local = datetime.fromtimestamp(start + second, ZoneInfo("Europe/Berlin"))
        box.send(f"{local:%Y-%m-%dT%H:%M:%S}", waited=waited, hr=70)
    assert (box.times, box.events) == (list(range(0, 140 * 60, 60)), [])


def test_a_time_that_the_night_skips_is_flagged(tmp_path):
    box = Box(tmp_path, top=BERLIN, start=int(datetime(2026, 3, 29, 1, 30, tzinfo=UTC).timestamp()))
    box.send("2026-03-29T02:30:00", hr=70)
    assert box.times == [0]
    assert [event.text for event in box.events] == ["Device clock not used: its clock shows a time that cannot be"]
