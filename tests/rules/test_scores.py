"""NEWS2 and a site's own scores."""

import re
from pathlib import Path

import msgspec
import pytest

from adapter.core.errors import UsageError
from adapter.core.model import Arrival
from adapter.rules.load import load_rules
from adapter.rules.saved import SavedRules
from adapter.rules.scores.load import load_scores
from tests.rules.bedside import CATALOGUE, T0, Bedside, seconds
from tests.support.needs import ROOT

SCORES, WITH_NEWS2 = load_scores(["news2"], Path(), CATALOGUE)
PARTS = ("rr", "spo2", "oxygen", "nibp_sys", "pulse", "acvpu", "temp")
WELL = dict(zip(PARTS, (16, 98, "air", 120, 70, "A", 37.0), strict=True))
MONITOR = {"rr": 16, "spo2": 98, "hr": 70}
MEWS = re.search(r"(?s)```toml\n(name = \"mews\".*?)```", (ROOT / "docs/scores.md").read_text("utf-8"))[1]


def bed(rules=(), remembered=()):
    return Bedside(rules, remembered=remembered, scores=SCORES, catalogue=WITH_NEWS2)


def results(bedside):
    return [(seconds(frame.stamp.time_ms), SCORES[0].describe(frame.valid)) for frame in bedside.watch.scored]


def said(bedside):
    return [(event.phase, event.priority, seconds(event.time_ms)) for event in bedside.events]


@pytest.mark.parametrize(
    ("values", "scale", "result"),
    [
        ((12, 96, "air", 111, 51, "A", 36.1), 1, "0, low"),
        ((20, 100, "air", 219, 90, "A", 38.0), 1, "0, low"),
        ((11, 95, "air", 110, 50, "A", 37.0), 1, "4, low"),
        ((9, 94, "air", 101, 41, "A", 35.1), 1, "5, medium"),
        ((21, 93, "air", 100, 70, "A", 37.0), 1, "6, medium"),
        ((24, 92, "air", 91, 91, "A", 37.0), 1, "7, high"),
        ((8, 98, "air", 120, 70, "A", 37.0), 1, "3, low-medium"),
        ((16, 98, "air", 220, 110, "A", 37.0), 1, "4, low-medium"),
        ((16, 98, "air", 120, 70, "C", 39.0), 1, "4, low-medium"),
        ((25, 91, "oxygen", 90, 131, "U", 35.0), 1, "20, high"),
        ((16, 88, "air", 120, 111, "A", 39.1), 2, "4, low"),
        ((16, 93, "oxygen", 120, 130, "A", 37.0), 2, "5, medium"),
        ((16, 97, "oxygen", 120, 70, "A", 37.0), 2, "5, medium"),
        ((16, 83, "air", 120, 40, "A", 37.0), 2, "6, medium"),
        ((20.4, 97, "air", 120, 70, "A", 38.04), 2, "0, low"),
        ((20.5, 97, "air", 120, 70, "A", 36.05), 1, "2, low"),
    ],
)
def test_worked_cases(values, scale, result):
    bedside = bed()
    bedside.spo2_scale = scale
    assert results(bedside.spot_check(0, **dict(zip(PARTS, values, strict=True)))) == [(0, f"{result} risk")]


@pytest.mark.parametrize("absent", PARTS)
def test_without_a_part_there_is_no_total_and_no_risk_class(absent):
    bedside = bed().spot_check(0, **{name: value for name, value in WELL.items() if name != absent}).tick(3)
    (frame,) = bedside.watch.scored
    assert frame.valid.keys() == {"news2_at_least", "news2_missing", "news2_spo2_scale"}


def test_on_scale_2_the_bound_stays_true_while_oxygen_is_unknown():
    bedside = bed()
    bedside.spo2_scale = 2
    assert results(bedside.spot_check(0, spo2=99).tick(3))[0][1].startswith("at least 0; no respiration, oxygen,")


def test_a_lower_bound_raises_an_alert_and_never_ends_one():
    bedside = bed().stream(0, 30, rr=26, spo2=93, hr=70).stream(31, 900, **MONITOR)
    assert said(bedside) == [("start", "medium", 0)]
    assert bedside.events[0].text == "NEWS2 at least 5; no oxygen, systolic, ACVPU, temperature"
    assert "news2" not in bedside.events[0].values
    assert said(bedside.spot_check(901, **WELL))[1:] == [("end", "medium", 901)]


def test_a_spot_check_in_several_frames_gives_one_score_at_its_own_time():
    bedside = bed()
    for second, name in enumerate(PARTS):
        bedside.spot_check(10 * second, arrived=500, **{name: WELL[name]})
    assert results(bedside.tick(600)) == [(60, "0, low risk")]
    assert "news2" in bedside.watch.scored[0].once


def test_a_stored_spot_check_is_scored_from_its_own_values_and_changes_nothing_now():
    bedside = bed().spot_check(9000, **WELL).spot_check(0, arrived=9001, rr=30, acvpu="V").tick(9010)
    bedside.spot_check(9020, pulse=71).tick(9030)
    assert [text[:10] for _, text in results(bedside)] == ["0, low ris", "at least 6", "0, low ris"]
    assert bedside.events == []


def test_a_monitor_is_scored_once_a_minute_by_its_median():
    bedside = bed().spot_check(0, **WELL).stream(1, 55, **MONITOR).stream(56, 65, **MONITOR | {"spo2": 70})
    assert results(bedside.stream(66, 125, **MONITOR)) == [(second, "0, low risk") for second in (0, 60, 120)]


def test_a_monitor_that_reports_once_a_minute_has_each_report_scored():
    bedside = bed().spot_check(0, **WELL)
    for minute, hr in enumerate([95, 115, 70, 135], 1):
        bedside.send(60 * minute + 0.3 * (minute % 2), **MONITOR | {"hr": hr}).tick(60 * minute + 5)
    assert [text[0] for _, text in results(bedside)] == ["0", "1", "2", "0", "3"]


@pytest.mark.parametrize(("rr", "lasts"), [(16, 4 * 3600), (25, 3600)])
def test_stale_parts_are_missing_and_go_stale_sooner_at_higher_risk(rr, lasts):
    bedside = bed().spot_check(0, **WELL | {"rr": rr})
    bedside.send(lasts, **MONITOR | {"rr": rr}).send(lasts + 70, spo2=98).tick(lasts + 80)
    assert results(bedside)[1][1].endswith("risk")
    assert results(bedside)[2][1] == "at least 0; no respiration, oxygen, systolic, pulse, ACVPU, temperature"


def test_a_temperature_probe_that_comes_off_is_missing_at_once():
    bedside = bed().send(0, **WELL).stream(1, 61, **MONITOR, temp=None)
    assert results(bedside)[-1] == (60, "at least 0; no temperature")


def test_each_rise_in_risk_class_is_an_event():
    bedside = bed()
    for number, changes in enumerate([{"rr": 25}, {"rr": 25}, {"rr": 25, "spo2": 90, "pulse": 95}, {"rr": 25}] * 2):
        bedside.spot_check(600 * number, **WELL | changes)
    bedside.spot_check(6000, **WELL)
    assert said(bedside) == [
        ("start", "low", 0),
        *(("escalate", "high", s) for s in (1200, 3600)),
        ("end", "high", 6000),
    ]
    assert len({event.alert_id for event in bedside.events}) == 1


def test_a_monitored_patient_at_a_limit_alerts_once():
    bedside = bed().spot_check(0, **WELL)
    for minute in range(20):
        bedside.stream(60 * minute + 1, 60 * minute + 60, **MONITOR | {"rr": 25 if minute in (0, 2, 4, 6) else 24})
    assert said(bedside.tick(1300)) == [("start", "low", 60), ("end", "low", 780)]


def test_rules_read_a_score_like_any_channel(tmp_path):
    (tmp_path / "r.toml").write_text('[rules.urgent]\nsteps = [{ when = "news2 >= 2", count = 2 }]')
    bedside = bed(load_rules(["r.toml"], tmp_path, WITH_NEWS2))
    for number, rr in enumerate([22, 16, 22, 22, 16]):
        bedside.spot_check(3600 * number, f"spot-{number}", **WELL | {"rr": rr})
    assert bedside.story("urgent") == [("start", 10800), ("end", 14400)]


def test_lasting_parts_and_the_risk_class_survive_a_restart():
    before = bed().spot_check(0, **WELL | {"acvpu": "V"})
    after = bed(remembered=before.events)
    saved = msgspec.json.decode(msgspec.json.encode(before.watch.save()), type=SavedRules)
    after.watch.restore(saved, Arrival(T0 + 600_000, 600_000))
    assert results(after.send(600, **MONITOR).tick(605)) == [(600, "3, low-medium risk")]
    assert after.events == []


def test_the_wait_before_a_monitors_risk_class_falls_goes_on_after_a_restart():
    before = bed().spot_check(0, **WELL | {"rr": 30})
    for second in (360, 420, 480):
        before.send(second, **MONITOR).tick(second + 5)
    after = bed(remembered=before.events)
    saved = msgspec.json.decode(msgspec.json.encode(before.watch.save()), type=SavedRules)
    after.watch.restore(saved, Arrival(T0 + 500_000, 500_000))
    for second in (540, 600, 660):
        after.send(second, **MONITOR).tick(second + 5)
    assert said(after) == [("end", "low", 660)]


def test_the_manuals_own_score(tmp_path):
    (tmp_path / "mews.toml").write_text(MEWS)
    scores, catalogue = load_scores(["news2", "mews.toml"], tmp_path, CATALOGUE)
    bedside = Bedside([], scores=scores, catalogue=catalogue).spot_check(0, **WELL | {"rr": 30, "acvpu": "P"})
    assert [event.text for event in bedside.events] == ["NEWS2 6, medium risk", "MEWS 5, raised risk"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["rr"]', '["rrr"]', "parts.respiration: unknown channel 'rrr'; did you mean 'rr'?"),
        ('["rr"]', '["rhythm"]', "rhythm: it is no numeric measurement"),
        ('["rr"]', '["rr", "temp"]', "temp: its unit is not that of rr"),
        ("up_to = 8,", "up_to = 80,", "parts.respiration.bands: give each band a higher up_to"),
        (", U = 3", "", "answers must give points for just A, C, V, P, U"),
        ('name = "mews"', 'name = "pulse"', "there is already a channel pulse"),
        ('name = "mews"', 'name = "MEWS"', "name: write up to 20 small letters"),
        ("total = 5, ", "", "risks: list them from the lowest up"),
    ],
)
def test_a_mistake_in_a_score_names_its_place(tmp_path, old, new, message):
    assert old in MEWS
    (tmp_path / "mews.toml").write_text(MEWS.replace(old, new))
    with pytest.raises(UsageError, match=re.escape(message)) as raised:
        load_scores(["mews.toml"], tmp_path, CATALOGUE)
    assert str(raised.value).count("mews.toml") == 1


def test_a_rule_cannot_take_a_scores_name(tmp_path):
    (tmp_path / "r.toml").write_text('[rules.news2]\nsteps = [{ when = "news2 >= 5" }]')
    with pytest.raises(UsageError, match="a score's own events have that name"):
        load_rules(["r.toml"], tmp_path, WITH_NEWS2)
