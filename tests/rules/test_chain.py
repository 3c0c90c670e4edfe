import math
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.rules.chain import ChainedEvaluationFunction, EvaluationContext, OverallTimeout, StateTimeout


class Sees:
    """Collects when its letter comes, with how many evaluations it has had, which shows a state that is used twice."""

    def __init__(self, letter):
        self.letter, self.evaluations = letter, 0

    def evaluate(self, context):
        self.evaluations += 1
        if context.values["letter"] == "!":
            raise KeyError("broken")
        if context.values["letter"] == self.letter:
            context.collect((self.letter, context.time_ms, self.evaluations))


def chain_of(states, overall=None):
    return ChainedEvaluationFunction(
        states=[(partial(Sees, letter), timeout) for letter, timeout in states],
        overall_timeout_ms=overall,
        on_complete=lambda events, context: context.collect(("complete", events)),
        on_error=lambda events, error, context: context.collect((type(error), events)),
    )


def outcomes(chain, samples):
    found = []
    for time_ms, letter in samples:
        context = EvaluationContext(time_ms, {"letter": letter})
        chain.evaluate(context)
        found += context.collected
    return found


def model(states, overall, samples):
    """The contract as nested loops: passes, states, samples."""
    samples, found = list(samples), []
    while samples:
        events, entered, outcome = [], samples[0][0], "complete"
        for letter, timeout in states:
            limits = {
                StateTimeout: math.inf if timeout is None else entered + timeout,
                OverallTimeout: events[0][1] + overall if events and overall is not None else math.inf,
            }
            seen = 0
            while outcome == "complete":
                if not samples:
                    return found
                if samples[0][0] > min(limits.values()):
                    outcome = min(limits, key=limits.get)
                    break
                time_ms, got = samples.pop(0)
                seen += 1
                if got == "!":
                    outcome = KeyError
                elif got == letter:
                    events.append((letter, time_ms, seen))
                    entered = time_ms
                    break
        found.append((outcome, events))
    return found


timeouts = st.none() | st.integers(0, 8)


@settings(max_examples=200)
@given(
    states=st.lists(st.tuples(st.sampled_from("ab"), timeouts), min_size=1, max_size=4),
    overall=timeouts,
    steps=st.lists(st.tuples(st.integers(0, 4), st.sampled_from("aaabbbc!")), min_size=10, max_size=30),
)
def test_chain_agrees_with_the_model(states, overall, steps):
    samples = [(sum(gap for gap, _ in steps[: index + 1]), letter) for index, (_, letter) in enumerate(steps)]
    assert outcomes(chain_of(states, overall), samples) == model(states, overall, samples)


def test_a_sample_at_the_deadline_is_in_time_and_a_later_one_starts_the_next_pass():
    states = [("a", None), ("a", 10)]
    assert outcomes(chain_of(states), [(0, "a"), (10, "a")]) == [("complete", [("a", 0, 1), ("a", 10, 1)])]
    assert outcomes(chain_of(states), [(0, "a"), (11, "a"), (12, "a")]) == [
        (StateTimeout, [("a", 0, 1)]),
        ("complete", [("a", 11, 1), ("a", 12, 1)]),
    ]


def test_chains_nest():
    outer = ChainedEvaluationFunction(
        [(partial(chain_of, [("a", None), ("b", None)]), None), (partial(Sees, "c"), None)],
        on_complete=lambda events, context: context.collect(events),
    )
    assert outcomes(outer, enumerate("cabc")) == [[("complete", [("a", 1, 2), ("b", 2, 1)]), ("c", 3, 1)]]


def test_a_deadline_fires_without_a_sample_even_in_a_nested_chain():
    outer = ChainedEvaluationFunction(
        [(partial(chain_of, [("a", None), ("b", 10)]), None)],
        on_complete=lambda events, context: context.collect(events),
    )
    outcomes(outer, [(5, "a")])
    assert outer.deadline_ms == 15
    in_time, late = EvaluationContext(15, {}), EvaluationContext(16, {})
    outer.expire(in_time)
    outer.expire(late)
    assert (in_time.collected, late.collected) == ([], [[(StateTimeout, [("a", 5, 1)])]])
    assert outer.deadline_ms is None


def test_a_factory_that_raises_is_an_error_of_its_state():
    errors = []
    chain = ChainedEvaluationFunction([(Sees, None)], on_error=lambda events, error, context: errors.append(error))
    outcomes(chain, [(0, "a")])
    assert [type(error) for error in errors] == [TypeError]


def test_an_extractor_that_raises_leaves_a_fresh_chain():
    chain = ChainedEvaluationFunction([(partial(Sees, "a"), None)], on_complete=lambda events, context: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        outcomes(chain, [(0, "a")])
    assert chain.events == ()


@pytest.mark.parametrize(("states", "overall"), [([], None), ([("a", -1)], None), ([("a", None)], -1)])
def test_an_impossible_chain_is_refused(states, overall):
    with pytest.raises(ValueError, match=r"at least one|negative"):
        chain_of(states, overall)
