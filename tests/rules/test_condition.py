import re

import pytest

from adapter.rules.condition import compile_condition
from adapter.rules.signals import Signal
from adapter.rules.timeline import Timeline
from tests.rules.bedside import CATALOGUE, stamp


def truth(text, **values):
    condition = compile_condition(text, CATALOGUE, {"low": 90})
    sample = Timeline().place("monitor", stamp(0))
    signals = {channel: Signal("continuous", 10_000) for channel in condition.reads.channels}
    for channel, key in condition.reads.windows:
        signals[channel].start_window(key)
    for channel, signal in signals.items():
        signal.take(sample, values.get(channel))
    return condition.test(signals, sample.time_ms)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("spo2 < 90", True),
        ("spo2 < low - 5", False),
        ("90 > spo2", True),
        ("80 < spo2 <= 85", True),
        ("80 < spo2 < 85", False),
        ("hr / abp_sys > 0.9", False),
        ("hr / abp_sys >= 0.9", True),
        ("hr / (abp_sys - 100) > 0.9", None),
        ("-hr < -89", True),
        ("abs(hr - abp_sys) * 2 == 20", True),
        ("temp - 36.3 >= 1", True),
        ("rr < 5", None),
        ("not rr < 5", None),
        ("rr + 1 != 5", None),
        ("rr < 5 or spo2 < 90", True),
        ("rr < 5 or spo2 > 90", None),
        ("rr < 5 and spo2 < 90", None),
        ("rr < 5 and spo2 > 90", False),
        ("missing(rr) and not missing(hr)", True),
        ("acvpu != 'A'", True),
        ('acvpu == "Voice" and spo2 < 90', True),
        ("not 'v' = ACVPU", False),
        ("vent_mode == 'simv+ps 50%'", True),
        ("vent_mode == 'SIMV'", False),
        ("rhythm != 'Sinus'", None),
        ("mean(hr, '30s') > 1", None),
        ("highest(hr, 1m) == 90", True),
        ("  SpO2 ≤ 85\n AND Heart_Rate = 90 ", True),
    ],
)
def test_truth(text, expected):
    assert truth(text, spo2=85, hr=90, abp_sys=100, temp=37.3, acvpu="V", vent_mode="SIMV+PS 50%") is expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sop2 < 90", "unknown channel 'sop2'; did you mean 'spo2'?"),
        ("spo2 < lwo", "did you mean 'low'?"),
        ("spo2", "is a number; compare it"),
        ("spo2 < 90 and 50", "is a number; compare it"),
        ("1 < 2", "reads no channel"),
        ("spo2 < 90%", "without units"),
        ("spo2 < 90 # or hr < 50", "'#' has no meaning"),
        ("temp > 38,5", "decimals with a point"),
        ("spo2 =< 90", "cannot read"),
        ("", "cannot read"),
        ("maen(hr, 30s) > 1", "did you mean 'mean'?"),
        ("mean(hr) > 1", "mean(hr, 30s)"),
        ("mean(hr, 30) > 1", "not a duration"),
        ("mean(hr, 2d) > 1", "between 1s and 24h"),
        ("paw < 8", "max(paw, 15s)"),
        ("slope(paw, 5s) < 8", "only mean, min, max"),
        ("acvpu == 'X'", "acvpu is never 'X'; it is A, C, V, P, U"),
        ("acvpu > 1", "as in acvpu == 'A'"),
        ("acvpu == a", "as in acvpu == 'A'"),
        ("max(rhythm, 5s) > 1", "rhythm is not a number"),
        ("hr == '70'", "hr is a number"),
        ("hr > 1e999", "larger than"),
        ("hr > 2 ** 8", "not allowed"),
        ("hr > true", "unknown channel"),
        ("hr.real > 1", "not allowed"),
        ("hr in 'abc'", "not allowed"),
        ("print('hello') > hr", "unknown function"),
        ("hr > 1" + " " * 500, "longer than 500"),
        ("-" * 400 + "hr > 1", "more than 100 parts"),
        ("(" * 240 + "hr > 1" + ")" * 240, "cannot read"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        truth(text)
