import pytest

from adapter.core.times import HOUR, MINUTE, SECOND
from adapter.delivery.health import Health
from adapter.service.status.conditions import destination_condition
from adapter.store.summary import OldestJob


@pytest.mark.parametrize(
    ("waited_ms", "still_ms", "state"),
    [(SECOND, HOUR, "up"), (HOUR, SECOND, "catching up"), (3 * MINUTE, 3 * MINUTE, "stalled")],
)
def test_a_queue_that_does_not_move_needs_a_person_whatever_the_cause(waited_ms, still_ms, state):
    condition = destination_condition(Health(0, reached=True), {"queued": 1}, OldestJob(0, waited_ms), still_ms)
    assert (condition.state, condition.needs_person) == (state, state == "stalled")
