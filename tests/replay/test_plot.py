import math

from adapter.core.catalogue import standard_catalogue
from adapter.replay.plot import Plot
from adapter.replay.recording import Row
from adapter.replay.run import Replay
from adapter.rules.load import load_rules


def test_a_strip_shows_the_limit_the_episode_and_the_gap(tmp_path):
    catalogue = standard_catalogue()
    replay = Replay(load_rules(["adult"], tmp_path, catalogue), "", catalogue)
    plot = Plot("night", replay)
    seconds = [*range(60), *range(90, 100)]
    for seen in replay.play(Row(t * 1000, t, {"spo2": 85 if 10 <= t < 40 else 97}) for t in seconds):
        plot.add(*seen)

    lanes, strip = plot.figure().axes
    values, limit = strip.lines
    assert [label.get_text() for label in lanes.get_yticklabels()] == ["desaturation"]
    assert [(shade.get_x(), shade.get_width()) for shade in strip.patches] == [(25, 25)]
    assert list(limit.get_ydata()) == [90, 90]
    assert [None if math.isnan(t) else t for t in values.get_xdata()] == [*range(60), None, *range(90, 100)]
