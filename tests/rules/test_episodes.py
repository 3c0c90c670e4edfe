"""Holds, steps and episodes, with one device whose clock is right."""

import random

import pytest

from adapter.core import plugins
from adapter.core.errors import UsageError
from adapter.core.model import Step
from adapter.rules.run import ended
from tests.rules.bedside import BED, T0, Bedside, rules_from, seconds

DESATURATION = """
[rules.desaturation]
priority = "medium"
steps = [{ when = "spo2 < 90", for = "15s" }]
ends = { when = "spo2 >= 92", for = "10s" }
"""
HYPOXIC_BRADYCARDIA = """
[rules.hypoxic-bradycardia]
priority = "high"
timeout = "2m"
steps = [{ when = "spo2 < 90", for = "15s" }, { when = "hr < 50", within = "60s" }]
"""


@pytest.fixture
def bed(tmp_path):
    return lambda text, packs=(), remembered=(): Bedside(rules_from(tmp_path, text, packs), remembered=remembered)


def test_wobbling_at_the_limit_is_one_episode(bed):
    bedside = bed(DESATURATION).stream(0, 15, spo2=88)
    for second in range(16, 100):
        bedside.send(second, spo2=89 + second % 4)
    assert bedside.stream(100, 130, spo2=95).story() == [("start", 15), ("end", 109)]
    start, end = bedside.events
    assert (start.bed, start.device, start.channel, start.priority) == (BED, "monitor", "spo2", "medium")
    assert (start.onset_ms, start.values, end.values) == (T0, {"spo2": 88}, {"spo2": 95})
    assert start.alert_id == end.alert_id


def test_a_hold_agrees_with_the_contract_on_random_streams(bed):
    chance = random.Random(25)
    bedside, expected = bed(DESATURATION), []
    second, value, since, is_open = 0, 95, None, False
    for _ in range(5000):
        gap = chance.choice([1] * 20 + [4, 10, 11])
        second += gap
        value = chance.choice([85, 85, 91, 95, 95, None]) if chance.random() < 0.15 else value
        bedside.send(second, spo2=value)
        holds = value is not None and (value >= 92 if is_open else value < 90)
        since = None if not holds else second if since is None or gap > 10 else since
        if holds and second - since >= (10 if is_open else 15):
            expected.append(("end" if is_open else "start", second))
            is_open, since = not is_open, None
    assert len(expected) > 40
    assert bedside.story() == expected


def test_a_sleeping_rule_misses_nothing(bed):
    conditions = ["not hr >= 50", "not (50 <= hr <= 120)", "120 < hr or spo2 < 90", "hr == 72", "hr < spo2 - 50"]
    conditions += ["hr < 72 and hr > 40", "hr > 50 and (hr < 125 or spo2 < 90)", "not (hr > 50 and hr < 125)"]
    site = "".join(f'[rules.r{index}]\nsteps = [{{ when = "{when}" }}]\n' for index, when in enumerate(conditions))
    for index, when in enumerate(conditions):
        chance, expected, was = random.Random(index), [], False
        together, alone = bed(site), bed(f'[rules.r]\nsteps = [{{ when = "{when}" }}]')
        for second in range(200):
            values = {"hr": chance.choice([40, 50, 72, 120, 130]), "spo2": chance.choice([85, 90, 99])}
            together.send(second, **values)
            alone.send(second, **values)
            if eval(when, {}, values) != was:
                was = not was
                expected.append(("start" if was else "end", second))
        assert together.story(f"r{index}") == alone.story() == expected != []


def test_one_low_reading_and_other_channels_do_not_meet_a_hold(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "spo2 < 90", for = "5s" }]')
    assert bedside.send(0, spo2=85).stream(1, 59, hr=70).send(60, spo2=85).story() == []


def test_missing_data_does_not_end_an_episode(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "spo2 < 90" }]').send(0, spo2=85).stream(1, 60, spo2=None).tick(900)
    assert bedside.send(901, spo2=90).story() == [("start", 0), ("end", 901)]


def test_a_hold_goes_on_while_either_side_of_an_or_is_known(bed):
    site = '[rules.r]\nsteps = [{ when = "hr < 50 or pulse < 50", for = "30s" }]'
    assert bed(site).send(0, hr=40).stream(10, 50, pulse=40).story() == [("start", 30)]
    assert bed(site).send(0, hr=40).send(5, pulse=60).stream(11, 50, pulse=40).story() == [("start", 41)]


def test_missing_is_judged_at_the_samples_of_other_channels(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "missing(spo2)", for = "30s" }]').send(0, spo2=97)
    assert bedside.stream(1, 60, hr=70).send(61, spo2=97).story() == [("start", 41), ("end", 61)]


@pytest.mark.parametrize(("slow_at", "story"), [(75, [("start", 75), ("end", 76)]), (76, [])])
def test_the_second_step_must_come_within_its_time(bed, slow_at, story):
    bedside = bed(HYPOXIC_BRADYCARDIA).stream(0, 15, spo2=85, hr=70).stream(16, slow_at - 1, spo2=97, hr=70)
    assert bedside.send(slow_at, spo2=97, hr=45).send(slow_at + 1, hr=70).story() == story


def test_an_event_has_the_values_at_each_step(bed):
    (start,) = bed(HYPOXIC_BRADYCARDIA).stream(0, 19, spo2=85, hr=70).send(20, spo2=80, hr=45).events
    assert start.steps == (Step(T0 + 15_000, {"spo2": 85}), Step(T0 + 20_000, {"hr": 45}))
    assert (start.values, start.onset_ms) == ({"spo2": 80, "hr": 45}, T0)


def test_a_later_hold_needs_no_fresh_crossing(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "spo2 < 90", for = "15s" }, { when = "hr < 50", for = "5s" }]')
    assert bedside.stream(0, 60, spo2=85, hr=45).story() == [("start", 21)]


@pytest.mark.parametrize(("last_at", "story"), [(30, [("start", 30)]), (31, [])])
def test_the_overall_timeout(bed, last_at, story):
    bedside = bed(
        '[rules.r]\ntimeout = "30s"\nsteps = [{ when = "rr < 5" }, { when = "hr < 50" }, { when = "hr < 9" }]'
    )
    assert bedside.send(0, rr=0).send(20, hr=40).send(last_at, hr=0).story() == story


def test_count_takes_cuff_readings_in_a_row(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "hr / nibp_sys > 0.9", count = 2 }]')
    cuff = {10: 80, 300: 150, 600: 80, 880: None, 900: 80}
    for second in range(1000):
        bedside.send(second, hr=100)
        if second in cuff:
            bedside.send(second, nibp_sys=cuff[second])
    assert bedside.story() == [("start", 900)]


def test_a_gap_longer_than_max_age_breaks_a_row(bed):
    bedside = bed('[rules.r]\nmax_age = "15m"\nsteps = [{ when = "nibp_mean < 65", count = 2 }]')
    assert bedside.send(0, nibp_mean=50).send(901, nibp_mean=50).send(1801, nibp_mean=50).story() == [("start", 1801)]
    assert seconds(bedside.events[0].onset_ms) == 901


def test_a_cuff_result_counts_though_it_is_stamped_before_its_blank(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "nibp_mean < 65 and hr > 90", count = 1 }]')
    bedside.send(0, hr=100, nibp_mean=80).stream(1, 100, hr=100, nibp_mean=None).send(70, arrived=101, nibp_mean=50)
    assert bedside.story() == [("start", 70)]


def test_a_redelivered_sample_neither_counts_nor_ends(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "hr < 50", count = 2 }]').send(0, hr=70).send(1, hr=40).send(1, hr=40)
    assert bedside.send(2, hr=40).send(0, hr=70).story() == [("start", 2)]


def test_episodes_within_one_device_second_stay_apart(bed):
    bedside = bed('[rules.r]\nsteps = [{ when = "hr < 50" }]')
    for hr in [40, 70] * 3:
        bedside.send(0, hr=hr)
    assert len(set(bedside.story())) == 6


@pytest.mark.parametrize(("second_at", "story"), [(30, [("start", 30)]), (31, [])])
def test_a_first_step_in_any_order_forgets(bed, second_at, story):
    bedside = bed('[rules.r]\nsteps = [{ all = [{ when = "hr < 100" }, { when = "spo2 < 80" }], within = "30s" }]')
    bedside.send(0, spo2=70, hr=150).stream(1, second_at - 1, spo2=95, hr=150)
    assert bedside.send(second_at, spo2=95, hr=80).story() == story


def test_unless_abandons_the_pass(bed):
    bedside = bed(HYPOXIC_BRADYCARDIA + 'unless = "spo2 > 95"').stream(0, 20, spo2=85, hr=70).send(21, spo2=97)
    assert bedside.stream(22, 60, spo2=85, hr=45).story() == [("start", 38)]


def test_escalation_is_said_once_and_keeps_the_alert_id(bed):
    bedside = bed("", ["adult"]).send(-1, etco2=35).stream(0, 199, etco2=0, spo2=97).stream(200, 400, etco2=0, spo2=85)
    bedside.stream(401, 420, etco2=35, spo2=97)
    assert bedside.story("airway-loss") == [("start", 15), ("escalate", 200), ("end", 411)]
    events = [event for event in bedside.events if event.rule == "airway-loss"]
    assert len({(event.alert_id, event.onset_ms) for event in events}) == 1
    assert [event.text for event in events[:2]] == ["No exhaled CO2", "No exhaled CO2, and desaturation"]


def test_a_pulse_alerts_only_without_an_ecg(bed):
    assert [event.rule for event in bed("", ["adult"]).stream(0, 20, pulse=40).events] == ["slow-pulse"]
    assert [event.rule for event in bed("", ["adult"]).stream(0, 20, pulse=40, hr=40).events] == ["bradycardia"]


def test_shock_index(bed):
    assert bed("", ["adult"]).stream(0, 400, hr=100, abp_sys=95).story("shock-index") == [("start", 300)]
    assert bed("", ["adult"]).stream(0, 400, hr=100, abp_sys=2).story() == []


def test_an_open_episode_survives_a_restart_and_its_redeliveries(bed):
    (start,) = bed(DESATURATION).stream(100, 120, spo2=85).events
    after = bed(DESATURATION, remembered=[start]).stream(80, 99, spo2=97, waited=True)
    after.stream(100, 150, spo2=85, waited=True).stream(151, 170, spo2=97)
    assert after.story() == [("end", 161)]
    assert after.events[0].alert_id == start.alert_id


def test_an_ended_episode_is_not_started_again_by_redeliveries(bed):
    _, end = bed(DESATURATION).stream(0, 20, spo2=85).stream(21, 40, spo2=97).events
    after = bed(DESATURATION, remembered=[end]).stream(3, 20, spo2=85, waited=True)
    assert after.stream(21, 40, spo2=97, waited=True).stream(41, 60, spo2=85, waited=True).story() == [("start", 56)]


def test_the_episode_of_a_removed_rule_is_ended(bed):
    after = bed("", remembered=bed(DESATURATION).stream(0, 20, spo2=85).events).stream(30, 32, spo2=85)
    assert [(event.phase, seconds(event.time_ms), event.reason) for event in after.events] == [
        ("end", 30, "rule removed")
    ]


@pytest.mark.parametrize(("left_at", "ended_at"), [(60, 60), (5, 15)])
def test_an_episode_never_ends_before_its_start(bed, left_at, ended_at):
    (start,) = bed(DESATURATION).stream(0, 20, spo2=85).events
    end = ended(start, T0 + left_at * 1000, "patient left")
    assert (end.phase, seconds(end.time_ms), end.reason, end.values) == ("end", ended_at, "patient left", {})


PLUGIN = """
class Jump:
    def __init__(self, by):
        self.by, self.first = by, None

    def evaluate(self, context):
        if context.values.get("hr") == 13:
            raise SystemExit
        self.first = self.first or context.values["hr"]
        if context.values["hr"] - self.first >= self.by:
            context.collect("jump")
"""
JUMP = """
[rules.jump]
steps = [{ function = "jump", channels = ["hr"], options = { by = 30 } }]
ends = { when = "hr < 80" }
"""


@pytest.fixture
def installed_function(tmp_path, monkeypatch):
    (tmp_path / "ward_functions.py").write_text(PLUGIN)
    info = tmp_path / "ward_functions-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: ward-functions\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[vitalgate.functions]\njump = ward_functions:Jump\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.installed.cache_clear()
    yield
    plugins.installed.cache_clear()


def test_a_python_function_is_a_step(bed, installed_function):
    assert bed(JUMP).send(0, hr=70).send(1, hr=99).send(2, hr=100).send(3, hr=70).story() == [("start", 2), ("end", 3)]
    with pytest.raises(UsageError, match="step 1: options do not fit"):
        bed(JUMP.replace("by =", "size ="))
    with pytest.raises(UsageError, match="needs ends"):
        bed(JUMP.partition("ends")[0])


def test_a_crashing_function_disturbs_no_other_rule_and_recovers(bed, installed_function):
    bedside = bed(JUMP + DESATURATION).send(0, hr=70, spo2=85).stream(1, 20, hr=None, spo2=85)
    assert (bedside.story(), bedside.watch.faults) == ([("start", 15)], {"jump": "KeyError"})
    assert bedside.stream(21, 90, hr=70).watch.faults == {}
    assert bedside.send(91, hr=13).watch.faults == {"jump": "RuntimeError"}
