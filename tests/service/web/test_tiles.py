"""Which value a tile shows and when it turns stale, on a clock that the test moves."""

import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Frame, Stamp
from adapter.service.status.readings import latest_readings
from adapter.service.status.trends import SLOTS, History
from adapter.service.web.values import best_of, candidates

START_MS = 1_800_000_000_000


def frame(second, arrived=None, **values):
    return Frame("a", "A", Stamp(START_MS + second * 1000, (second if arrived is None else arrived) * 1000), values)


def shown(second, *devices, working=(True, True)):
    """The values of one bed, given each device's frames."""
    found, now_ms = [], START_MS + second * 1000
    for number, frames in enumerate(devices):
        history = History(frames[0])
        for each in frames:
            history.add(each)
        readings = latest_readings(history, standard_catalogue(), now_ms, second * 1000)
        found += candidates(str(number), readings, working[number], ())
    return {name: it.shown(now_ms) for name, it in best_of(found, ()).items()}


@pytest.mark.parametrize(
    ("seconds", "last_current"),
    [([0], 10), (range(21), 35), ([0, 60, 120], 190), ([0, 5, 300], 315), ([0, 250, 500], 630)],
    ids=["one value", "each second", "each minute", "after an outage", "very seldom"],
)
def test_a_value_turns_stale_ten_seconds_after_the_next_was_due(seconds, last_current):
    frames = [frame(second, hr=72) for second in seconds]
    assert [shown(last_current + late, frames)["hr"].is_stale for late in (0, 1)] == [False, True]


def test_a_late_frame_hides_no_newer_value_but_a_clock_that_stepped_back_is_followed():
    frames = [frame(100, hr=72), frame(90, arrived=101, hr=60, rr=12)]
    assert {name: it.text for name, it in shown(101, frames).items()} == {"hr": "72", "rr": "12"}
    assert shown(111, [*frames, frame(95, arrived=111, hr=61)])["hr"].text == "61"


def test_the_second_device_is_shown_when_the_first_fails():
    devices = [frame(0, spo2=97)], [frame(0, spo2=95)]
    assert shown(1, *devices)["spo2"].text == "97"
    assert shown(1, *devices, working=(False, True))["spo2"].text == "95"
    assert shown(1, [frame(0, spo2=None)], devices[1])["spo2"].text == "95"


def test_a_pressure_never_mixes_two_frames_and_a_value_is_rounded_as_charted():
    frames = [frame(0, abp_sys=120, abp_dia=80, abp_mean=93), frame(5, abp_sys=90, spo2=89.96, temp=36.6 + 0.2)]
    texts = {name: it.text for name, it in shown(16, frames).items()}
    assert texts == {"abp": "90/-", "spo2": "89.96", "temp": "36.8"}


def test_a_gap_stays_a_gap_and_the_trend_keeps_its_size():
    frames = [frame(second, hr=second // 5) for second in range(0, 1000, 5) if second != 985]
    trend = shown(1000, frames)["hr"].trend.lines[0]
    assert (len(trend), str(trend[-5:])) == (SLOTS, "[196.0, nan, 198.0, 199.0, nan]")


def test_an_option_that_never_had_a_value_takes_no_room():
    assert list(shown(0, [frame(0, spo2=None, pi=None)])) == ["spo2"]
    assert shown(5, [frame(0, pi=3), frame(5, pi=None)])["pi"].text == ""


def test_each_vital_sign_comes_first_whichever_channel_gives_it():
    values = {"pi": 3, "etco2": 36, "temp_core": 37, "nibp_sys": 120, "rr_total": 14, "spo2": 97, "pulse": 71}
    first = ["pulse", "spo2", "rr_total", "nibp", "temp_core"]
    assert list(shown(0, [frame(0, hr=None, **values)]))[:5] == first
    assert list(shown(0, [frame(0, hr=72, **values)]))[:5] == ["hr", *first[1:]]


def test_an_assessment_is_shown_by_its_label_and_lasts_with_its_age():
    value = shown(600, [frame(0, acvpu="V")])["acvpu"]
    assert (value.text, value.age_s, value.is_stale) == ("Responds to voice", 600, False)
