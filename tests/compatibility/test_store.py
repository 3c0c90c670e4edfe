"""A store that the release wrote opens whole, and work goes on from it as it did under the release."""

import pytest

from tests.compatibility.compare import assert_kept, assert_same_messages, recorded
from tests.compatibility.scenarios import go_on_from_the_store
from tests.compatibility.ward import open_ward

RELEASED = recorded("go_on_from_the_store")
WORDING = {"reason", "cause", "headline", "problems", "notes", "last_error"}
each_destination = pytest.mark.parametrize("destination", ["pcd", "oru", "fhir"])


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with open_ward(tmp_path_factory.mktemp("store")) as ward:
        return go_on_from_the_store(ward)


def is_wording_age_or_size(key):
    return key in WORDING or key.endswith(("_s", "_bytes"))


@pytest.mark.parametrize("listing", ["queue", "shown", "patients", "misplaced", "status"])
def test_it_lists_the_same(found, listing):
    assert_kept(found[listing], RELEASED[listing], is_wording_age_or_size)


@each_destination
def test_its_queue_is_delivered_in_order_with_the_same_ids_and_bytes(found, destination):
    assert_same_messages(found["delivered"][destination], RELEASED["delivered"][destination], in_order=True)


@each_destination
def test_a_possibly_sent_message_is_repeated_with_its_build_time(found, destination):
    (unanswered,) = recorded("fill_the_store")[destination]
    assert unanswered in found["delivered"][destination]


@each_destination
def test_its_parked_held_and_misplaced_messages_can_still_be_put_right(found, destination):
    assert_same_messages(found["after the operator"][destination], RELEASED["after the operator"][destination])


@each_destination
def test_its_episode_cuff_memory_and_patients_shape_the_next_messages(found, destination):
    assert_same_messages(found["afterwards"][destination], RELEASED["afterwards"][destination])


@pytest.mark.parametrize("listing", ["patients afterwards", "misplaced afterwards"])
def test_adt_goes_on_from_its_history(found, listing):
    assert_kept(found[listing], RELEASED[listing])
