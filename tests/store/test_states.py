"""The table of a job's transitions is obeyed, and is the only way between states."""

import re
from contextlib import closing

import pytest

from adapter.store.database import Store
from adapter.store.records import publish
from adapter.store.states import TRANSITIONS, WAITING_STATES, State, Trigger, transition
from tests.delivery.rig import vitals
from tests.support.needs import ROOT

LEADS_TO = {
    State.HELD: Trigger.HOLD,
    State.PARKED: Trigger.PARK,
    State.DELIVERED: Trigger.ACCEPT,
    State.DISCARDED: Trigger.DISCARD,
}


@pytest.mark.parametrize("trigger", Trigger)
async def test_a_trigger_moves_only_the_jobs_in_its_states(tmp_path, trigger):
    def apply_to_one_in_each_state(db):
        for job, state in enumerate(State, 1):
            publish(db, vitals(second=job), "GENERAL")
            if state in LEADS_TO:
                transition(db, LEADS_TO[state], "id = ?", (job,))
        transition(db, trigger, "true", ())
        return db.execute("SELECT state, settled_up IS NULL FROM jobs ORDER BY id").fetchall()

    sources, target = TRANSITIONS[trigger]
    expected = [target if state in sources else state for state in State]
    with closing(Store(tmp_path)) as store:
        assert await store.call(apply_to_one_in_each_state) == [(state, state in WAITING_STATES) for state in expected]
    assert expected[-1] is State.DISCARDED


def test_no_other_code_changes_the_state_of_a_job():
    sets_state = re.compile(r"UPDATE jobs SET(?:(?!WHERE).)*\bstate =", re.DOTALL)
    assert [file.name for file in (ROOT / "adapter").rglob("*.py") if sets_state.search(file.read_text())] == []
