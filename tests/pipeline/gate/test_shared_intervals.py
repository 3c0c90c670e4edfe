"""Two destinations that pick: what they share, and what stays each one's own."""

from dataclasses import replace

import pytest

from tests.pipeline.rig import Box

START = 1_775_000_040
"""A whole minute."""
MEDIAN = 'pick = "median"\n'


class TwoDestinations(Box):
    def __init__(self, folder, second):
        other = '[destinations.other]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:2"\n'
        self.records = []
        super().__init__(folder, destination=MEDIAN + other + second, start=START)

    def publish(self, publication):
        if publication.body.values:
            self.records.append((publication.body.values["hr"], *publication.destinations))
            self.last = publication

    def speak(self, *rates):
        """One rate every 20 s."""
        for rate in rates:
            self.send(self.now, hr=rate)
            self.wait(20)


def test_destinations_that_pick_alike_share_one_record(tmp_path):
    box = TwoDestinations(tmp_path, MEDIAN + 'unassigned = "hold"')
    box.speak(70, 90, 80, 60)
    assert box.records == [(80, "engine", "other")]
    assert box.last.destinations == {"engine": "send", "other": "hold"}


@pytest.mark.parametrize(
    ("second", "values"),
    [
        ('pick = "last"', [72]),
        (MEDIAN + 'gate.hr.pick = "last"', [72]),
        (MEDIAN + 'min_interval = "20s"', [75, 90, 72]),
        (MEDIAN + 'channels = ["spo2"]', []),
        (MEDIAN + 'beds = ["WARD^*"]', []),
    ],
)
def test_a_destination_with_other_settings_gets_its_own_values(tmp_path, second, values):
    box = TwoDestinations(tmp_path, second)
    box.speak(75, 90, 72)
    box.wait(5)
    assert [rate for rate, *to in box.records if "engine" in to] == [75]
    assert [rate for rate, *to in box.records if "other" in to] == values


def test_a_shared_value_passes_each_destinations_own_gate(tmp_path):
    box = TwoDestinations(tmp_path, MEDIAN + "on_change = true")
    box.speak(70, 70, 70, 70)
    box.pipeline.publisher.accepted("other", "monitor", box.last.body, box.last.sequence)
    box.speak(70, 70, 70)
    assert box.records == [(70, "engine", "other"), (70, "engine")]


def test_a_reload_of_one_destination_leaves_the_others_interval_whole(tmp_path):
    box = TwoDestinations(tmp_path, MEDIAN)
    box.speak(60)
    other = box.site.routes["other"]
    changed = replace(other, config=other.config.model_copy(update={"url": "mllp://127.0.0.1:3"}))
    box.pipeline.configure(replace(box.site, routes={**box.site.routes, "other": changed}))
    box.speak(70, 80, 90)
    assert sorted(box.records) == [(60, "other"), (70, "engine"), (70, "other")]
