"""Holds that allow breaks, tiers, and what the packs make of them."""

import random

import pytest

from tests.rules.bedside import Bedside, rules_from, seconds


@pytest.fixture
def bed(tmp_path):
    return lambda text="", packs=("adult",): Bedside(rules_from(tmp_path, text, packs))


def said(bedside):
    return [(event.rule, event.phase, event.priority, seconds(event.time_ms)) for event in bedside.events]


def test_out_of_agrees_with_a_plain_sum_on_random_streams(bed):
    site = '[rules.r]\nsteps = [{ when = "spo2 < 90", for = "15s", out_of = "30s" }]\nends = { when = "spo2 > 98" }'
    chance, bedside, expected = random.Random(3), bed(site, ()), []
    low_seconds, is_open = [], False
    for second in range(5000):
        value = chance.choice([85] * 10 + [95] * 6 + [None] * 3 + [99])
        bedside.send(second, spo2=value)
        if is_open and value == 99:
            expected.append(("end", second))
            low_seconds, is_open = [], False
        elif not is_open and value == 85:
            if is_open := sum(earlier >= second - 30 for earlier in low_seconds) >= 15:
                expected.append(("start", second))
            low_seconds.append(second)
    assert len(expected) > 40
    assert bedside.story() == expected


def test_a_dropout_every_12_seconds_hides_no_desaturation(bed):
    for spo2, priority, second in [(70, "high", 10), (85, "medium", 16)]:
        bedside = bed()
        for now in range(60):
            bedside.send(now, spo2=None if now % 12 == 11 else spo2)
        assert said(bedside) == [("desaturation", "start", priority, second)]


@pytest.mark.parametrize(("every", "is_raised"), [(16, True), (30, True), (60, True), (300, False)])
def test_repeated_dips_of_14_seconds_add_up(bed, every, is_raised):
    bedside = bed()
    for second in range(900):
        bedside.send(second, spo2=85 if second % every < 14 else 97)
    assert bool(bedside.events) is is_raised


def test_an_episode_escalates_once_when_it_deepens(bed):
    bedside = bed().stream(0, 29, spo2=85).stream(30, 99, spo2=66).stream(100, 199, spo2=85).stream(200, 499, spo2=66)
    assert bedside.stream(500, 520, spo2=97).story() == [("start", 15), ("escalate", 40), ("end", 510)]
    assert [event.priority for event in bedside.events] == ["medium", "high", "high"]
    assert len({(event.alert_id, event.onset_ms) for event in bedside.events}) == 1


def test_an_episode_escalates_when_it_lasts(bed):
    assert said(bed().stream(0, 400, spo2=86))[1:] == [("desaturation", "escalate", "high", 315)]


def test_a_new_episode_owes_nothing_to_the_last(bed):
    bedside = bed().stream(0, 99, spo2=85).stream(100, 110, spo2=97).stream(111, 120, spo2=85)
    assert bedside.story() == [("start", 15), ("end", 110)]


def test_two_escalations_at_one_time_get_times_of_their_own(bed):
    site = """[rules.r]
        priority = "low"
        steps = [{ when = "hr < 50" }]
        tiers = [{ when = "hr < 40", priority = "medium" }, { when = "hr < 30", priority = "high" }]
        ends = { when = "hr > 60" }"""
    bedside = bed(site, ()).send(0, hr=45).send(1, hr=35).send(1, hr=25)
    assert bedside.story() == [("start", 0), ("escalate", 1), ("escalate", 1.001)]


def test_a_tier_stays_quiet_inside_a_limit_that_the_site_has_widened(bed):
    assert bed("[rules.desaturation]\nlimits = { low = 72, clear = 75 }").stream(0, 600, spo2=77).events == []


@pytest.mark.parametrize(
    ("values", "rule", "priority", "second"),
    [
        ({"hr": 0}, "bradycardia", "high", 5),
        ({"hr": 180}, "tachycardia", "high", 7),
        ({"rr": 4}, "slow-breathing", "medium", 30),
        ({"rr": 45}, "fast-breathing", "high", 30),
        ({"etco2": 80}, "hypercapnia", "high", 30),
        ({"abp_sys": 240}, "hypertension", "medium", 60),
        ({"nibp_sys": 240}, "high-cuff-pressure", "medium", 0),
        ({"nibp_mean": 35}, "low-cuff-pressure", "high", 0),
    ],
)
def test_an_extreme_value_raises_one_event(bed, values, rule, priority, second):
    assert said(bed().stream(0, 120, **values)) == [(rule, "start", priority, second)]


def test_a_gas_module_that_is_connected_to_nobody_raises_nothing(bed):
    assert bed(packs=["adult", "opioid"]).stream(0, 900, rr=0, etco2=0, spo2=97).events == []


def test_breaths_of_long_ago_do_not_make_an_idle_module_an_apnoea(bed):
    bedside = bed().stream(0, 60, rr=12, etco2=35).stream(61, 800, rr=None, etco2=None)
    assert bedside.stream(801, 900, rr=0, etco2=0).events == []


def test_apnoea_needs_a_second_sign_to_be_high(bed):
    bedside = bed().stream(0, 9, rr=12, spo2=97).send(10, rr=None).stream(11, 59, rr=0, spo2=97).send(60, rr=0, spo2=89)
    assert said(bedside) == [("apnoea", "start", "medium", 31), ("apnoea", "escalate", "high", 60)]


def test_a_rule_on_text_and_on_a_code_that_counts_until_it_is_replaced(bed):
    site = """[rules.drowsy]
        steps = [{ when = "acvpu != 'A' and rr < 10" }]
        [rules.fibrillation]
        steps = [{ when = "rhythm == 'afib'", for = "5s" }]"""
    bedside = bed(site, ()).send(0, acvpu="V").stream(1, 99, rr=14, rhythm="Sinus")
    bedside.stream(100, 109, rr=8, rhythm="AFib")
    assert bedside.send(110, acvpu="A").story("drowsy") == [("start", 100), ("end", 110)]
    assert bedside.story("fibrillation") == [("start", 105)]
    assert bedside.events[0].values == {"acvpu": "V", "rr": 8}
