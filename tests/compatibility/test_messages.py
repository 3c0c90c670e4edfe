"""The same inputs give the messages that the release sent."""

import pytest

from tests.compatibility.compare import assert_same_messages, recorded
from tests.compatibility.scenarios import chart_a_morning
from tests.compatibility.ward import open_ward


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    with open_ward(tmp_path_factory.mktemp("messages")) as ward:
        return chart_a_morning(ward)


@pytest.mark.parametrize("destination", ["pcd", "oru", "fhir"])
def test_the_same_inputs_give_the_same_bytes(received, destination):
    assert_same_messages(received[destination], recorded("chart_a_morning")[destination])
