import math
import pickle
import random
import statistics

import pytest

from adapter.rules.windows import WINDOWS
from tests.rules.bedside import Bedside, rules_from

MODELS = {
    "mean": lambda times, values: statistics.fmean(values),
    "min": lambda times, values: min(values),
    "max": lambda times, values: max(values),
    "change": lambda times, values: values[-1] - values[0],
    "slope": lambda times, values: statistics.linear_regression(times, values).slope * 60_000,
}


@pytest.mark.parametrize("function", WINDOWS)
def test_a_window_agrees_with_working_it_out_afresh(function):
    chance, window, history, time_ms = random.Random(4), WINDOWS[function](30_000), [], 0
    for _ in range(400):
        time_ms += chance.choice([200, 1000, 1000, 7000])
        history.append((time_ms, chance.randint(300, 400) / 10))
        window.add(time_ms, [history[-1][1]])
        recent = [entry for entry in history if entry[0] >= time_ms - 30_000]
        full = time_ms - history[0][0] >= 30_000
        assert window.value == (pytest.approx(MODELS[function](*zip(*recent, strict=True))) if full else None)


@pytest.mark.parametrize("function", WINDOWS)
def test_memory_does_not_grow_with_the_rate(function):
    def size(period_ms):
        window = WINDOWS[function](30_000)
        for time_ms in range(0, 40_000, period_ms):
            window.add(time_ms, [float(time_ms if function == "min" else -time_ms)])
        return len(pickle.dumps(window))

    assert size(5) < 1.5 * size(100)


def test_a_steady_mean_is_exact_after_any_past():
    window, chance = WINDOWS["mean"](5000), random.Random(1)
    for second in range(1000):
        window.add(second * 1000, [chance.random() * 300 if second < 990 else 38.1])
    assert window.value == 38.1


@pytest.mark.parametrize("invalid", [True, False], ids=["marked invalid", "silence"])
def test_a_gap_empties_the_window(tmp_path, invalid):
    bedside = Bedside(rules_from(tmp_path, '[rules.r]\nsteps = [{ when = "mean(hr, 30s) > 120" }]'))
    bedside.stream(0, 20, hr=130)
    if invalid:
        bedside.stream(21, 28, hr=130).send(31, hr=None)
    assert bedside.stream(32, 70, hr=130).story() == [("start", 62)]


FLAT = "[rules.flat]\nsteps = [{ when = \"max(paw, '15s') < 8\" }]"


def ventilate(bedside, seconds, breathing):
    for second in seconds:
        times = (second - 1 + (index + 1) / 50 for index in range(50))
        bedside.wave(second, "paw", [5 + 15 * max(0, math.sin(math.pi * t / 2)) * breathing for t in times], 50)
    return bedside


def test_airway_pressure_that_never_rises(tmp_path):
    bedside = ventilate(Bedside(rules_from(tmp_path, FLAT)), range(1, 31), breathing=True)
    ventilate(bedside, range(31, 61), breathing=False)
    assert ventilate(bedside, range(61, 70), breathing=True).story() == [("start", 45), ("end", 61)]
    assert bedside.events[0].values == {}


def test_a_gap_in_a_waveform_could_hide_a_breath(tmp_path):
    bedside = ventilate(Bedside(rules_from(tmp_path, FLAT)), [*range(1, 10), *range(14, 26)], breathing=False)
    bedside.wave(26, "paw", [5] * 25 + [None] + [5] * 24, 50)
    assert ventilate(bedside, range(27, 45), breathing=False).story() == [("start", 41)]
