"""How long a value counts, for devices that report at different paces."""

import pytest

from tests.rules.bedside import Bedside, rules_from

HOLD = '[rules.r]\nsteps = [{ when = "spo2 < 90", for = "15s" }]'


@pytest.fixture
def bed(tmp_path):
    return lambda text="", packs=(): Bedside(rules_from(tmp_path, text, packs))


@pytest.mark.parametrize("interval", [12, 30, 60, 300])
def test_a_slow_device_raises_events_from_two_readings_in_a_row(bed, interval):
    bedside = bed(packs=["adult"])
    for number in range(8):
        values = {"hr": 32, "spo2": 72} if number >= 3 else {"hr": 70, "spo2": 97}
        bedside.send(number * interval + 0.3 * (number % 2), **values)
    assert bedside.story("bradycardia") == bedside.story("desaturation") == [("start", 4 * interval)]


def test_a_sequence_completes_at_one_report_a_minute(bed):
    bedside = bed(packs=["adult"])
    for minute in range(5):
        bedside.send(60 * minute + 0.3 * (minute % 2), hr=32, spo2=72)
    assert bedside.story("hypoxic-bradycardia") == [("start", 180.3)]
    assert bedside.watch.too_slow == {}


def test_a_slow_device_may_send_several_messages_in_a_row(bed):
    bedside = bed(HOLD)
    for minute in range(9):
        for part in (0, 0.1, 0.2):
            bedside.send(60 * minute + part, spo2=85 if minute > 6 else 97)
    assert bedside.story() == [("start", 480)]


@pytest.mark.parametrize("packs", [(), ["adult"]])
def test_outages_of_a_fast_device_fill_no_hold(bed, packs):
    bedside = bed(HOLD, packs).stream(0, 20, spo2=97).send(21, spo2=70)
    assert bedside.send(81, spo2=70).send(141, spo2=70).stream(142, 200, spo2=97).story() == []


def test_a_device_that_speeds_up_gets_the_short_age_again(bed):
    bedside = bed(HOLD).send(0, spo2=97).send(60, spo2=97).send(120, spo2=97).stream(180, 185, spo2=97)
    assert bedside.send(186, spo2=85).send(216, spo2=85).story() == []


def test_a_slow_device_does_not_keep_out_a_fast_one(bed):
    bedside = bed(HOLD).send(0, spo2=97).send(60, spo2=97).send(120, spo2=97)
    assert bedside.stream(121, 170, device="oximeter", spo2=85).story() == [("start", 146)]


@pytest.mark.parametrize(
    ("site", "interval", "cause"),
    [
        (HOLD, 900, "spo2 comes every 15 min and counts for 10 min; raise max_age"),
        (HOLD + '\nmax_age = "10s"', 60, "spo2 comes every 60 s and counts for 10 s; raise max_age"),
        (
            '[rules.r]\nsteps = [{ when = "spo2 < 90" }, { when = "spo2 < 89", within = "30s" }]',
            60,
            "spo2 comes every 60 s; raise within in step 2",
        ),
    ],
)
def test_a_rule_that_cannot_fire_at_this_pace_says_why(bed, site, interval, cause):
    bedside = bed(site)
    for number in range(6):
        bedside.send(number * interval, spo2=85)
    assert (bedside.story(), bedside.watch.too_slow) == ([], {"r": cause})


def test_only_channels_that_a_rule_cannot_do_without_are_lacking(bed):
    site = '[rules.either]\nsteps = [{ when = "hr < 50 or pulse < 50" }]'
    bedside = bed(site, ["adult"]).send(0, pulse=70)
    assert bedside.watch.lacking["apnoea"] == ["rr"]
    lacking = bedside.send(1, rr=12, etco2=35, spo2=None).watch.lacking
    assert (lacking["desaturation"], lacking["shock-index"]) == (["spo2"], ["hr", "abp_sys"])
    assert not lacking.keys() & {"either", "slow-pulse", "apnoea", "airway-loss"}
