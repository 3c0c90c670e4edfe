from adapter.pipeline.gate.samples import FrameTable, choose

FRAMES = FrameTable(("hr", "spo2"), times=[1, 2, 3, 4, 5], cells=[70, 95, 74, None, 71, 97, 73, 96, 72, 94])


def test_a_halved_table_keeps_each_value_with_its_own_time():
    assert FRAMES.halved() == FrameTable(("hr", "spo2"), [1, 3, 5], [70, 95, 71, 97, 72, 94])


def test_a_pick_is_made_only_among_the_valid_values_of_its_period():
    period = [FRAMES.between(2, 5), FrameTable(("temp",), [3], [36.5])]
    assert [choose(period, ("spo2",), pick) for pick in ("first", "last", "median")] == [(97, 3), (96, 4), (96, 4)]
    assert choose([FRAMES.between(2, 3)], ("spo2",), "median") is None
