"""When a problem began, and for how long an acknowledgement holds."""

import pytest

from adapter.core.errors import UsageError
from adapter.core.times import HOUR, MINUTE
from adapter.service.status.kinds import Kind, Problem
from adapter.service.status.tracker import Tracker

NOW = 1_800_000_000_000
PARKED = Problem(Kind.PARKED, "engine", "2 are parked", ["a", "b"], number=2)


def tracker_on(saved):
    def save(changed, ended):
        saved.update(changed)
        for key in ended:
            del saved[key]

    tracker = Tracker(save)
    tracker.restore(saved)
    return tracker


def acknowledged(saved):
    tracker = tracker_on(saved)
    tracker.update([PARKED], NOW, 0)
    tracker.apply({PARKED.key: tracker.acknowledged(PARKED.key, "nurse", "known", NOW, HOUR)})
    return tracker


def is_quiet(tracker, problem, after_ms=MINUTE):
    return bool(tracker.update([problem], NOW + after_ms, 0)[problem.key].acknowledgement)


def test_an_acknowledgement_holds_until_its_time_is_up_and_a_clock_set_back_cannot_prolong_it():
    assert [is_quiet(acknowledged({}), PARKED, after) for after in (HOUR - 1, HOUR, -1)] == [True, False, False]


@pytest.mark.parametrize(
    ("change", "stays_quiet"),
    [({"text": "other words"}, True), ({"facts": ["a"]}, True), ({"facts": ["c"]}, False), ({"number": 3}, False)],
)
def test_a_problem_that_grows_needs_attention_again(change, stays_quiet):
    tracker = acknowledged({})
    assert is_quiet(tracker, PARKED._replace(**change)) == is_quiet(tracker, PARKED) == stays_quiet


def test_a_number_that_falls_and_rises_again_is_a_change():
    tracker = acknowledged({})
    assert [is_quiet(tracker, PARKED._replace(number=number)) for number in (1, 2)] == [True, False]


def test_a_problem_that_ends_and_comes_back_is_a_new_one():
    tracker = acknowledged(saved := {})
    tracker.update([], NOW + 1, 0)
    assert saved == {}
    assert not is_quiet(tracker, PARKED)
    assert saved[PARKED.key].since_ms == NOW + MINUTE


def test_start_and_acknowledgement_outlast_a_restart_if_the_problem_shows_again_soon():
    acknowledged(saved := {})
    restarted = tracker_on(dict(saved))
    restarted.update([], NOW + 1, 0)
    assert is_quiet(restarted, PARKED)
    assert restarted.open[PARKED.key].since_ms == NOW

    tracker_on(saved).update([], NOW + HOUR, HOUR)
    assert saved == {}


def test_a_mistyped_key_is_refused():
    with pytest.raises(UsageError, match="did you mean 'parked:engine'"):
        acknowledged({}).acknowledged("parked:engin", "nurse", "known", NOW, HOUR)
