"""Rules go on from their saved progress."""

import random

import msgspec
import pytest

from adapter.core.model import Arrival
from adapter.rules.saved import SavedRules
from tests.rules.bedside import T0, Bedside, rules_from

SITE = """
[rules.unchecked]
alert_on = "timeout"
steps = [{ when = "hr < 50", for = "5s" }, { when = "nibp_mean > 0", within = "40s" }]
[rules.both]
steps = [{ all = [{ when = "hr < 50", count = 3 }, { when = "spo2 < 80", for = "4s" }], within = "30s" }]
"""


def dump(bedside):
    return msgspec.json.encode(bedside.watch.save())


def restarted(before, rules, second, saved=None):
    after = Bedside(rules, remembered=before.events)
    after.events = list(before.events)
    now = Arrival(T0 + 1000 * second, 1000 * second)
    after.watch.restore(msgspec.json.decode(saved or dump(before), type=SavedRules), now)
    return after


@pytest.fixture
def rules(tmp_path):
    return rules_from(tmp_path, SITE, ["adult"])


@pytest.mark.parametrize("interval", [1, 60])
def test_restarts_at_any_moment_change_no_event(rules, interval):
    chance, steady, broken = random.Random(interval), Bedside(rules), Bedside(rules)
    choices = {"spo2": [70, 85, 97, 97, None], "hr": [35, 45, 70, 70], "rr": [0, 4, 12], "etco2": [0, 35]}
    values = {}
    for second in range(0, 2000 * interval, interval):
        values |= {name: chance.choice(among) for name, among in choices.items() if chance.random() < 0.05}
        cuff = {"nibp_mean": chance.choice([45, 60, 80])} if chance.random() < 0.02 else {}
        for bedside in (steady, broken):
            bedside.send(second, **values)
            if cuff:
                bedside.send(second, "cuff", **cuff)
        for _ in range(chance.choice([0, 0, 0, 1, 2])):
            broken = restarted(broken, rules, second)
    assert len({event.rule for event in steady.events}) >= 8
    assert broken.events == steady.events


def test_time_without_samples_fills_no_hold(rules):
    after = restarted(Bedside(rules).stream(0, 10, spo2=85), rules, 70)
    assert after.stream(70, 90, spo2=85).story() == [("start", 85)]


def test_a_deadline_passes_though_the_device_never_speaks_again(rules):
    after = restarted(Bedside(rules).stream(0, 6, hr=45), rules, 20)
    assert after.tick(46).story("unchecked") == []
    assert after.tick(48).story("unchecked") == [("start", 45)]


def test_a_changed_rule_begins_again(rules, tmp_path):
    changed = rules_from(tmp_path, "[rules.desaturation]\nlimits.low = 88", ["adult"])
    after = restarted(Bedside(rules).stream(0, 10, spo2=85), changed, 11)
    assert after.stream(11, 40, spo2=85).story() == [("start", 26)]


def test_progress_from_before_the_last_event_is_not_used(rules):
    before = Bedside(rules).stream(0, 14, spo2=85)
    saved = dump(before)
    before.send(15, spo2=85).stream(16, 26, spo2=97)
    assert restarted(before, rules, 27, saved).send(15.5, spo2=85).story() == [("start", 15), ("end", 26)]


def test_a_clock_that_jumped_before_the_restart_breaks_no_hold(rules):
    before = Bedside(rules).stream(0, 4, spo2=85).stream(5, 9, jump=3600, spo2=85)
    assert restarted(before, rules, 3610).stream(3610, 3620, spo2=85).story() == [("start", 3615)]


def test_a_clock_that_went_back_during_the_restart_silences_nothing(rules):
    after = restarted(Bedside(rules).stream(1000, 1010, spo2=97), rules, 1011)
    assert after.stream(0, 20, spo2=85).story() == [("start", 15)]
