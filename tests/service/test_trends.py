import math
import random

from adapter.core.times import SECOND
from adapter.pipeline.ward import FORGET_AFTER_MS
from adapter.service.status.trends import SLOTS, Series, Trends
from tests.pipeline.rig import Box


def test_a_series_shows_each_value_in_its_slot_whatever_the_order_and_the_gaps():
    chance, series, expected, slot, last = random.Random(1), Series(), {}, 10_000, 0
    for value in range(2000):
        slot += chance.choice([1] * 20 + [0, 2, 7, -1, -30, SLOTS - 1, SLOTS, -SLOTS, 3 * SLOTS])
        series.put(slot, float(value))
        last = last if last - SLOTS < slot <= last else slot
        expected = {at: it for at, it in (expected | {slot: value}).items() if last - SLOTS < at <= last}
        end = last + chance.randint(-5, 5)
        shown = [None if math.isnan(point) else point for point in series.up_to(end)]
        assert shown == [expected.get(at) for at in range(end - SLOTS + 1, end + 1)]


def test_a_subject_that_is_forgotten_leaves_no_values_in_memory(tmp_path):
    box = Box(tmp_path)
    box.pipeline.observers.append(trends := Trends(box.pipeline.devices))
    box.send(hr=70)
    subject = box.device.subject
    box.pipeline.remove_device(box.device)
    assert trends.at(subject)
    box.now += FORGET_AFTER_MS // SECOND + 1
    box.pipeline.tidy()
    assert not trends.at(subject)
