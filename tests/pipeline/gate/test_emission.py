import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapter import EmissionGate

CALLS = ("allows", "commit_attempt", "commit_value", "commit", "allow")
steps = st.tuples(
    st.sampled_from(CALLS), st.sampled_from("ab"), st.sampled_from([None, 0, 70, 90]), st.sampled_from([0, 1, 499, 500])
)


@given(st.booleans(), st.sampled_from([0, 500, 1000]), st.lists(steps, max_size=40))
def test_the_gate_agrees_with_a_log_of_its_commits(on_change, interval, script):
    gate, attempts, values, now = EmissionGate(on_change, interval), [], [], 0
    for call, key, value, later in script:
        now += later
        too_soon = any(of == key and now - at < interval for of, at in attempts)
        repeats = [sent for of, sent in values if of == key and sent is not None][-1:] == [value]
        passes = not too_soon and not (on_change and repeats)
        arguments = {"commit_attempt": (now,), "commit_value": (value,)}.get(call, (value, now))
        assert getattr(gate, call)(key, *arguments) is (passes if call.startswith("allow") else None)
        commits_both = call == "commit" or (call == "allow" and passes)
        attempts += [(key, now)] if commits_both or call == "commit_attempt" else []
        values += [(key, value)] if commits_both or call == "commit_value" else []


def test_the_next_emission_is_at_exactly_one_interval():
    gate = EmissionGate(on_change=False, min_interval_ms=1000)
    assert [gate.allow("k", 1, now) for now in (0, 999, 1000, 1999, 2000)] == [True, False, True, False, True]


def test_a_failed_send_costs_one_interval_and_never_holds_back_its_value():
    gate = EmissionGate(on_change=True, min_interval_ms=1000)
    gate.commit_attempt("k", 0)
    assert (gate.allows("k", 70, 500), gate.allows("k", 70, 1000)) == (False, True)


def test_equal_channel_names_on_two_devices_have_two_slots():
    gate = EmissionGate(on_change=True, min_interval_ms=1000)
    keys = [EmissionGate.key_for(device, "rr") for device in ("monitor", "ventilator")]
    assert keys == ["monitor.rr", "ventilator.rr"]
    assert [gate.allow(key, 14, 0) for key in keys] == [True, True]


def test_passthrough_holds_back_nothing():
    gate = EmissionGate.passthrough()
    assert all(gate.allow("k", 70, now) for now in (5, 5, 0))


def test_a_clock_that_steps_back_does_not_silence_a_key():
    gate = EmissionGate(on_change=False, min_interval_ms=60_000)
    gate.commit_attempt("k", 600_000)
    assert gate.allows("k", 70, 0)


def test_a_negative_interval_is_refused():
    with pytest.raises(ValueError, match="negative"):
        EmissionGate(False, -1)
