import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.rules.condition import compile_condition
from adapter.rules.operators import around
from adapter.rules.signals import Signal
from adapter.rules.timeline import Timeline
from tests.rules.bedside import CATALOGUE, Bedside, rules_from, stamp

CHANNELS = ("hr", "cvp", "abp_sys")
numbers = st.recursive(
    st.sampled_from([*CHANNELS, "low", "0", "2", "0.9"]),
    lambda part: (
        st.builds("({} {} {})".format, part, st.sampled_from("+-*/"), part)
        | st.builds("-{}".format, part)
        | st.builds("abs({})".format, part)
    ),
    max_leaves=4,
)
signs = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
conditions = st.recursive(
    st.builds("{} {} {}".format, numbers, signs, numbers)
    | st.builds("{} {} {} {} {}".format, numbers, signs, numbers, signs, numbers),
    lambda part: (
        st.builds("({} {} {})".format, part, st.sampled_from(["and", "or"]), part) | st.builds("not ({})".format, part)
    ),
    max_leaves=3,
)
points = st.none() | st.tuples(st.integers(-3, 3), st.integers(0, 2), st.integers(0, 2))


@settings(max_examples=500)
@given(conditions, st.fixed_dictionaries(dict.fromkeys(CHANNELS, points)))
def test_a_condition_that_holds_somewhere_in_the_ranges_is_in_reach(text, drawn):
    condition = compile_condition(f"{text} or hr > 1000", CATALOGUE, {"low": 1.5})
    sample = Timeline().place("monitor", stamp(0))
    signals = {channel: Signal("continuous", 10_000) for channel in CHANNELS}
    ranges = dict.fromkeys(CHANNELS, ())
    for channel, point in drawn.items():
        if point:
            value, below, above = point
            signals[channel].take(sample, value)
            ranges[channel] = value - below, value + above
    assert condition.may_hold(ranges.get) or not condition.test(signals, sample.time_ms)


@pytest.mark.parametrize(("hr", "abp_sys", "expected"), [(72, 120, False), (95, 120, True), (150, None, False)])
def test_a_shock_index_is_out_of_reach_of_a_stable_patient(hr, abp_sys, expected):
    condition = compile_condition("HR / abp_sys > 0.9", CATALOGUE, {})
    assert condition.may_hold({"hr": around(hr), "abp_sys": around(abp_sys)}.get) is expected


@pytest.mark.parametrize("step", [0.1, 1, 7, 40])
def test_a_sleeping_rule_starts_at_the_first_sample_that_meets_it(tmp_path, step):
    bed = Bedside(rules_from(tmp_path, '[rules.index]\npriority = "low"\nsteps = [{ when = "hr / abp_sys > 0.9" }]'))
    course = [(60 + second * step, 130 - second * step / 2) for second in range(round(80 / step) + 1)]
    for second, (hr, abp_sys) in enumerate(course):
        bed.send(second, hr=hr).send(second, abp_sys=abp_sys)
    assert bed.story() == [("start", next(n for n, (hr, abp_sys) in enumerate(course) if hr / abp_sys > 0.9))]
