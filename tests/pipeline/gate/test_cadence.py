"""Jitter, `pick`, `group_by`, `prefer`, text values and `min_priority`, through the real pipeline."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.core.times import FOREVER
from adapter.driver import Alarm, Alarms, Readings
from adapter.patients.model import Stay
from tests.pipeline.rig import Box

START = 1_775_000_040
"""A whole minute."""


def box_with(folder, destination):
    return Box(folder, destination=destination, start=START)


def speak(box, at, **values):
    box.now = max(box.now, at)
    box.send(at, **values)


def add_oximeter(box):
    """Gives a function that lets it speak."""
    device = box.pipeline.add_device("oximeter", "oximeter", "ICU^07", box.device.config, box)
    return lambda at, **values: box.pipeline.handle(
        device, Readings(values, time=(START + at) * 1000), box.clock.arrival()
    )


@settings(max_examples=25)
@given(st.floats(0, 60), st.lists(st.sampled_from([-3, 3]) | st.floats(-3, 3), min_size=20, max_size=20))
def test_a_device_that_speaks_once_an_interval_loses_nothing_to_jitter(tmp_path_factory, phase, jitters):
    box = box_with(tmp_path_factory.mktemp("box"), "")
    for minute, jitter in enumerate(jitters):
        speak(box, round(10 + phase + 60 * minute + jitter, 2), hr=70)
    assert len(box.vitals) == 20


@pytest.mark.parametrize("destination", ['pick = "median"', 'pick = "last"', 'group_by = "bed"'])
@settings(max_examples=15)
@given(phase=st.floats(-4, 4), jitters=st.lists(st.sampled_from([-3, 3]) | st.floats(-3, 3), min_size=12, max_size=12))
def test_jitter_around_the_end_of_an_aligned_interval_loses_nothing(tmp_path_factory, destination, phase, jitters):
    box = box_with(tmp_path_factory.mktemp("box"), destination)
    for minute, jitter in enumerate(jitters, 1):
        at = round(phase + 60 * minute + jitter, 2)
        box.wait(int(at - box.now))
        speak(box, at, hr=60 + minute)
        speak(box, at, spo2=80 + minute)
    box.wait(70)
    assert [(values["hr"], values["spo2"]) for _, values in box.vitals] == [(61 + n, 81 + n) for n in range(12)]


def test_a_fast_channel_gives_one_value_an_interval_beside_a_slow_one_that_loses_none(tmp_path):
    box, chance = box_with(tmp_path, ""), random.Random(1)
    for second in range(600):
        speak(box, second, hr=70)
        if second % 60 == 30:
            speak(box, second + chance.uniform(0, 0.9), rr=12)
    assert [second for second, values in box.vitals if "hr" in values] == list(range(0, 600, 60))
    assert sum("rr" in values for _, values in box.vitals) == 10


@pytest.mark.parametrize(("pick", "expected"), [("last", [64, 80]), ("median", [62, 80])])
def test_a_picked_value_is_one_that_the_device_gave_and_is_stamped_at_the_end(tmp_path, pick, expected):
    box = box_with(tmp_path, f'pick = "{pick}"')
    for at, hr in ((10, 190), (20, 61), (30, None), (40, 62), (50, 64), (55, None), (70, 80)):
        speak(box, at, hr=hr)
    assert box.times == [60]
    box.wait(53)
    assert box.vitals == [(60, {"hr": expected[0]}), (120, {"hr": expected[1]})]


def test_a_pressure_is_picked_from_one_sample(tmp_path):
    box = box_with(tmp_path, 'gate.abp_sys.pick = "median"')
    for at, (high, low, mean) in enumerate([(100, 80, 85), (140, 50, 70), (120, 60, 99), (125, None, None)]):
        speak(box, at, abp_sys=high, abp_dia=low, abp_mean=mean, hr=60 + at)
    box.wait(60)
    assert box.vitals == [(0, {"hr": 60}), (60, {"abp_sys": 100, "abp_dia": 80, "abp_mean": 85})]


def test_a_cuff_result_goes_at_once_whatever_is_picked(tmp_path):
    box, cuff = box_with(tmp_path, 'pick = "median"'), {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 93}
    speak(box, 5, hr=70, **cuff)
    assert box.vitals == [(5, cuff)]


def test_an_interval_never_spans_two_patients(tmp_path):
    box, change_ms, published = box_with(tmp_path, 'pick = "median"'), (START + 30) * 1000, []
    box.publish = published.append
    for at in range(60):
        speak(box, at, hr=60 if at < 30 else 120)
    stays = [
        Stay("ICU^07", Patient("A"), 0, change_ms, "", "", 0),
        Stay("ICU^07", Patient("B"), change_ms, FOREVER, "", "", 0),
    ]
    box.pipeline.ward.set_stays({"ICU^07": stays})
    box.wait(4)
    found = [(it.body.values, it.time_ms - change_ms, it.patient_time_ms - change_ms) for it in published]
    assert found == [({"hr": 60}, -1, -1000), ({"hr": 120}, 30_000, 29_000)]


def test_an_early_sample_of_a_patient_who_leaves_gives_no_second_value_for_one_moment(tmp_path):
    box = box_with(tmp_path, 'pick = "last"')
    box.pipeline.ward.set_stays({"ICU^07": [Stay("ICU^07", Patient("A"), 0, (START + 60) * 1000, "adt", "", 0)]})
    speak(box, 0.2, hr=61)
    speak(box, 59.8, hr=62)
    box.wait(70)
    assert [values for _, values in box.vitals] == [{"hr": 62}]


def test_a_clean_stop_publishes_the_open_interval_and_dates_nothing_in_the_future(tmp_path):
    box = box_with(tmp_path, 'pick = "last"')
    speak(box, 20, hr=70)
    box.pipeline.flush()
    assert box.vitals == [(20, {"hr": 70})]


def test_a_backlog_gives_the_values_that_the_live_stream_would_have(tmp_path):
    box = box_with(tmp_path, 'pick = "median"')
    box.now = 1000
    for at in range(180):
        box.send(at, waited=True, hr=60 + at % 60)
    box.wait(5)
    assert box.vitals == [(end, {"hr": 89}) for end in (60, 120, 180)]


def test_a_beds_devices_share_one_message_and_each_row_names_its_device(tmp_path):
    box = box_with(tmp_path, 'group_by = "bed"')
    oximeter = add_oximeter(box)
    for at in range(120):
        speak(box, at, hr=70)
        if at % 20 == 7:
            oximeter(at, spo2=95)
    box.wait(4)
    assert [values for _, values in box.vitals] == [{"hr": 70, "spo2": 95}] * 2
    assert {name: device.name for name, device in box.last_body.sources.items()} == {
        "hr": "monitor",
        "spo2": "oximeter",
    }


def test_a_channel_that_two_grouped_devices_give_is_not_lost(tmp_path):
    box = box_with(tmp_path, 'group_by = "bed"')
    add_oximeter(box)(0, spo2=95)
    speak(box, 1, spo2=91)
    box.wait(62)
    assert sorted(values["spo2"] for _, values in box.vitals) == [91, 95]


def test_the_preferred_device_is_charted_while_it_has_a_valid_value(tmp_path):
    box = box_with(tmp_path, 'prefer = { spo2 = ["mon*", "oxi*"] }')
    oximeter = add_oximeter(box)
    for at in range(180):
        box.now = at
        oximeter(at, spo2=91)
        speak(box, at, spo2=None if 60 <= at < 120 else 99)
    box.wait(4)
    assert box.vitals == [(0, {"spo2": 99}), (60, {"spo2": 91}), (120, {"spo2": 99})]
    assert box.last_body.sources["spo2"].name == "monitor"


def test_text_goes_out_when_it_changes_and_does_not_flood_an_outage(tmp_path):
    box = box_with(tmp_path, "")
    for at in range(100):
        speak(box, at, vent_mode="PCV" if at < 20 else " SIMV ", acvpu="alert")
    assert box.vitals == [
        (0, {"vent_mode": "PCV", "acvpu": "A"}),
        (20, {"vent_mode": "SIMV"}),
        (60, {"acvpu": "A"}),
        (80, {"vent_mode": "SIMV"}),
    ]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"vent_mode": "x" * 81}, "vent_mode: text longer than 80 characters"),
        ({"vent_mode": "A\x1bB"}, "vent_mode: holds a character that is not text"),
        ({"acvpu": "Q"}, "acvpu: not one of the channel's values"),
        ({"hr": "fast"}, "hr: text where a number belongs"),
    ],
)
def test_text_that_cannot_be_charted_is_counted(tmp_path, values, cause):
    box = box_with(tmp_path, "")
    box.report(Readings(values))
    assert (box.vitals, box.faults) == ([], {cause: 1})


@pytest.mark.parametrize("device", ["", 'options.ignore = ["battery"]'])
@pytest.mark.parametrize("text", ["12345678", "007", "1.50", "1e3", "12345678901234567890"])
def test_text_that_looks_like_a_number_is_charted_as_it_was_written(tmp_path, device, text):
    box = Box(tmp_path, device=device, start=START)
    speak(box, 0, vent_mode=text, hr="072")
    assert box.vitals == [(0, {"vent_mode": text, "hr": 72})]


@pytest.mark.parametrize("keys", ["", 'pick = "median"', 'pick = "last"', 'group_by = "bed"'])
@pytest.mark.parametrize("interval", ["60s", "15m"])
def test_a_score_is_charted_whole_and_at_its_own_time(tmp_path, keys, interval):
    box = Box(tmp_path, top='scores = ["news2"]', destination=f'min_interval = "{interval}"\n{keys}', start=START)
    well = {"rr": 16, "spo2": 98, "oxygen": "air", "pulse": 70, "acvpu": "A", "temp": 37, "abp_sys": 120}
    for second in range(0, 1000, 10):
        speak(box, second, **well | ({"rr": 30, "spo2": 85, "pulse": 140} if second >= 500 else {}))
    scores = {
        (at, it.get("news2"), it.get("news2_risk")) for at, it in box.vitals if it.keys() & {"news2", "news2_risk"}
    }
    assert {(total, risk) for at, total, risk in scores if at < 540} == {(0, "low")}
    assert {(total, risk) for at, total, risk in scores if at >= 540} == {(9, "high")}
    assert (540, 9, "high") in scores


def test_a_lower_bound_is_never_charted_without_its_missing_parts(tmp_path):
    box = Box(tmp_path, top='scores = ["news2"]', destination='pick = "median"', start=START)
    box.stream(200, rr=30)
    bounds = [values for _, values in box.vitals if "news2_at_least" in values]
    assert len(bounds) == 4
    assert all("news2_missing" in values for values in bounds)


@pytest.mark.parametrize("keys", ['gate.news2.pick = "median"', 'prefer.news2 = ["monitor"]'])
def test_a_score_cannot_be_picked(tmp_path, keys):
    with pytest.raises(UsageError, match="do not apply to news2"):
        Box(tmp_path, top='scores = ["news2"]', destination=keys)


def test_a_receiver_that_was_told_of_an_episode_learns_of_its_end_at_any_priority(tmp_path):
    box = Box(tmp_path, top='scores = ["news2"]', destination='min_priority = "high"', start=START)
    well = {"rr": 16, "spo2": 98, "oxygen": "air", "pulse": 70, "acvpu": "A", "temp": 37}
    high, low_medium, medium = {"rr": 30, "spo2": 85, "pulse": 140}, {"rr": 30}, {"rr": 30, "spo2": 92}
    for number, ill in enumerate([high, low_medium, medium, {}]):
        speak(box, 600 * number, nibp_sys=120 + number, **well | ill)
        box.wait(3)
    said = [(event.phase, event.priority) for event in box.events if event.rule == "news2"]
    assert said == [("start", "high"), ("escalate", "medium"), ("end", "medium")]


def test_events_below_min_priority_are_left_out(tmp_path):
    box = box_with(tmp_path, 'min_priority = "high"')
    box.report(Alarms([Alarm("a", "A", "medium"), Alarm("b", "B\ud83d", "high")]))
    box.report(Alarms([]))
    assert [(event.text, event.phase) for event in box.events] == [("B\\ud83d", "start"), ("B\\ud83d", "end")]
