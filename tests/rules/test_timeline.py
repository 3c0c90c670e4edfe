"""Silence, jumping clocks, backlogs and several devices."""

import pytest

from tests.rules.bedside import Bedside, rules_from, seconds

UNCHECKED = """
[rules.unchecked]
alert_on = "timeout"
steps = [{ when = "abp_mean < 65", for = "60s" }, { when = "nibp_mean > 0", within = "10m" }]
"""
NO_RECOVERY = """
[rules.no-recovery]
alert_on = "timeout"
steps = [{ when = "abp_mean < 65" }, { when = "spo2 > 92", within = "60s" }]
"""
BOTH = '[rules.both]\nsteps = [{ when = "spo2 < 90 and hr < 50", for = "15s" }]'


@pytest.fixture
def bed(tmp_path):
    return lambda text="", packs=(): Bedside(rules_from(tmp_path, text, packs))


def test_a_silent_device_times_out_on_time_with_the_event_that_a_replay_gives(bed):
    live = bed(UNCHECKED).stream(0, 70, abp_mean=50)
    assert live.tick(661).story() == []
    assert live.tick(662.25).tick(663).story() == [("start", 660)]
    live.send(900, abp_mean=80)
    replay = bed(UNCHECKED).stream(0, 70, abp_mean=50, arrived=0).send(900, arrived=0, abp_mean=80)
    assert replay.events == live.events
    assert [(event.phase, event.reason) for event in live.events] == [("start", "time-out"), ("end", "")]


def test_any_sample_of_the_device_shows_a_timeout(bed):
    assert bed(UNCHECKED).stream(0, 70, abp_mean=50).send(661, temp=37).story() == [("start", 660)]


def test_only_a_new_cuff_reading_prevents_the_timeout(bed):
    assert bed(UNCHECKED).send(0, nibp_mean=70).stream(0, 700, abp_mean=50).story() == [("start", 660)]
    assert bed(UNCHECKED).stream(0, 659, abp_mean=50).send(660, nibp_mean=70).tick(700).story() == []


@pytest.mark.parametrize(("cuff", "story"), [({"nibp_mean": 70}, []), ({"hr": 70}, [("start", 660)])])
def test_a_deadline_waits_for_the_backlog(bed, cuff, story):
    bedside = bed(UNCHECKED).stream(0, 70, abp_mean=50).tick(900, waiting={"monitor"})
    assert bedside.story() == []
    assert bedside.send(600, arrived=901, waited=True, **cuff).tick(1000).story() == story


@pytest.mark.parametrize(("spo2", "story"), [(97, []), (85, [("start", 61)])])
def test_a_live_device_does_not_time_out_a_step_that_waits_for_anothers_backlog(bed, spo2, story):
    bedside = bed(NO_RECOVERY).send(0, "oximeter", spo2=85).send(1, abp_mean=50).tick(2, waiting={"oximeter"})
    assert bedside.stream(2, 200, abp_mean=80).story() == []
    bedside.send(20, "oximeter", arrived=200, waited=True, spo2=spo2)
    assert bedside.stream(21, 200, device="oximeter", arrived=200, waited=True, spo2=85).story() == story


@pytest.mark.parametrize("jump", [-600, 14 * 86_400])
def test_a_jump_of_the_clock_neither_fires_nor_silences(bed, jump):
    bedside = bed(UNCHECKED, ["adult"]).stream(0, 7, spo2=85, abp_mean=50)
    bedside.stream(8, 100, jump=jump, spo2=85, abp_mean=50).tick(661)
    assert bedside.story("desaturation") == [("start", 15 + jump)]
    assert seconds(bedside.events[0].onset_ms) == jump
    assert bedside.story("unchecked") == []
    assert bedside.tick(663).story("unchecked") == [("start", 660 + jump)]


def test_an_end_is_never_charted_before_its_start(bed):
    bedside = bed(packs=["adult"]).stream(0, 20, spo2=85).stream(21, 40, jump=-600, spo2=97)
    assert bedside.story() == [("start", 15), ("end", 15)]


@pytest.mark.parametrize("offset", [-90, -5, 0, 45])
@pytest.mark.parametrize("speed", [1, 1000])
def test_a_rule_across_devices_allows_for_their_clocks(bed, offset, speed):
    bedside = bed(BOTH, ["adult"])
    for second in range(60):
        bedside.send(second + offset, "oximeter", arrived=second / speed, spo2=85)
        bedside.send(second, arrived=second / speed, hr=45 if second >= 20 else 70)
    assert bedside.story("desaturation") == [("start", 15 + offset)]
    (start,) = (event for event in bedside.events if event.rule == "both")
    assert seconds(start.time_ms) - (offset if start.device == "oximeter" else 0) == 35


@pytest.mark.parametrize("batch", [1, 7, 30, 120])
def test_agreeing_clocks_played_fast_in_batches_are_not_skewed(bed, batch):
    bedside = bed('[rules.r]\nsteps = [{ when = "hr < 50" }, { when = "spo2 < 90", within = "10s" }]')
    for first in range(0, 120, batch):
        for second in range(first, first + batch):
            bedside.send(second, arrived=0, hr=45 if second == 100 else 70)
        for second in range(first, first + batch):
            bedside.send(second, "oximeter", arrived=0, spo2=97)
    assert [clock.offset_ms for clock in bedside.watch._timeline.clocks.values()] == [0, 0]


@pytest.mark.parametrize("waited", [True, False])
def test_a_backlog_reaches_the_rules_of_its_own_channels(bed, waited):
    bedside = bed(BOTH, ["adult"]).stream(0, 300, hr=70).send(301, hr=45)
    for second in range(300):
        bedside.send(second, "oximeter", arrived=301, waited=waited, spo2=85 if 100 <= second < 150 else 97)
    assert bedside.story() == [("start", 115), ("end", 160)]


def test_one_device_gives_a_channel_at_a_time(bed):
    bedside = bed(packs=["adult"])
    for second in range(30):
        bedside.send(second, spo2=85).send(second, "oximeter", spo2=97)
    assert bedside.story() == [("start", 15)]


@pytest.mark.parametrize(("last_word", "started"), [(None, 25), (97, 36)])
def test_the_other_device_takes_over_when_the_first_fails(bed, last_word, started):
    bedside = bed(packs=["adult"])
    for second in range(60):
        if second <= 10:
            bedside.send(second, spo2=last_word if second == 10 else 97)
        bedside.send(second - 50, "oximeter", arrived=second, spo2=85)
    assert bedside.story() == [("start", started - 50)]
    assert bedside.events[0].device == "oximeter"


def test_a_backlog_reaches_a_rule_that_timed_out_in_the_silence(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "spo2 < 90" }, { when = "spo2 < 80", within = "10s" }]')
    bedside.send(0, "oximeter", spo2=85).tick(20).stream(20, 300, hr=70)
    assert bedside.stream(100, 110, device="oximeter", arrived=300, waited=True, spo2=75).story() == [("start", 101)]
