"""A picture of a replay: a row for each channel that a rule reads, with its limits, and the episodes shaded."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adapter.core.catalogue import Channel
from adapter.core.model import Value
from adapter.core.text import printable
from adapter.core.times import HOUR, MINUTE, SECOND
from adapter.replay.run import Episode, Replay
from adapter.rules.pace import age_for

_INK = "#263238"


class Plot:
    def __init__(self, title: str, replay: Replay) -> None:
        self._title, self._replay = title, replay
        self._points: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """The points to draw, as time, value, time, value and so on."""

    def add(self, time_ms: int, values: Mapping[str, Value | None]) -> None:
        for channel, value in values.items():
            if self._replay.catalogue[channel].value_type == "number":
                self._points[channel].extend((time_ms, math.nan if value is None else float(value)))

    def figure(self) -> Figure:
        replay, episodes = self._replay, self._replay.episodes
        wanted = [channel for rule in replay.rules for channel in rule.channels]
        wanted += [score.name + suffix for score in replay.scores for suffix in ("", "_at_least")]
        read = {name for name in wanted if not np.isnan(self._points.get(name, [])[1::2]).all()}
        channels = [channel for name, channel in replay.catalogue.items() if name in (read or self._points)]
        fired = list(dict.fromkeys(episode.start.rule for episode in episodes))
        self._colours = {rule: f"C{index}" for index, rule in enumerate(fired)}
        unit, self._unit_ms = _axis_unit(replay.length_ms)

        heights = [0.25 * max(len(fired), 1), *[1.1] * len(channels)]
        figure = Figure(figsize=(10, 1 + 1.1 * sum(heights)), layout="constrained")
        figure.suptitle(printable(self._title), parse_math=False)
        lanes, *rows = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        self._draw_lanes(lanes, fired, episodes)
        for axes, channel in zip(rows, channels, strict=True):
            self._draw_values(axes, channel)
            self._draw_rules(axes, channel.name, episodes)
        figure.axes[-1].set(xlabel=f"{unit} from the first row", xlim=(0, max(replay.length_ms, 1) / self._unit_ms))
        figure.align_ylabels(rows)
        return figure

    def _draw_lanes(self, lanes: Axes, fired: list[str], episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            rule, (start, end) = episode.start.rule, self._span(episode)
            lanes.barh(fired.index(rule), end - start, 0.7, start, color=self._colours[rule], ec=self._colours[rule])
        lanes.set_yticks(range(len(fired) or 1), fired or ["no episodes"])
        lanes.set_ylim((len(fired) or 1) - 0.5, -0.5)
        lanes.tick_params(length=0)
        lanes.set_frame_on(False)

    def _draw_values(self, axes: Axes, channel: Channel) -> None:
        times, values = np.array(self._points[channel.name]).reshape(-1, 2).T
        # A gap stays a gap: no line crosses one, and a value with no neighbour is a dot.
        intervals = np.diff(times)
        age_ms = age_for(float(np.median(intervals)) if len(intervals) else 0)
        breaks = np.flatnonzero((intervals > age_ms) | (channel.kind == "episodic")) + 1
        times, values = np.insert(times, breaks, np.nan), np.insert(values, breaks, np.nan)
        absent = np.isnan(np.pad(values, 1, constant_values=np.nan))
        lone = absent[:-2] & absent[2:]
        axes.plot(times / self._unit_ms, values, ".-", color=_INK, linewidth=1, markevery=lone.tolist())
        axes.set_ylabel(printable(f"{channel.name} ({channel.unit.label})"), parse_math=False, fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(y=0.12)

    def _draw_rules(self, axes: Axes, channel: str, episodes: Iterable[Episode]) -> None:
        rules = {rule.name: rule for rule in self._replay.rules if channel in rule.channels}
        drawn = {limit for rule in rules.values() for limit in rule.thresholds(self._replay.bed)}
        for limit in sorted(limit for name, limit in drawn if name == channel):
            axes.axhline(limit, color="grey", linestyle="--", linewidth=0.8)
            axes.text(1.005, limit, f"{limit:g}", transform=axes.get_yaxis_transform(), va="center", color="grey")
        for episode in episodes:
            if episode.start.rule in rules:
                axes.axvspan(*self._span(episode), color=self._colours[episode.start.rule], alpha=0.2, linewidth=0)

    def _span(self, episode: Episode) -> tuple[float, float]:
        end_ms = episode.end.time_ms if episode.end else self._replay.length_ms
        return episode.start.time_ms / self._unit_ms, end_ms / self._unit_ms


def _axis_unit(length_ms: int) -> tuple[str, int]:
    if length_ms > 5 * HOUR:
        return "hours", HOUR
    return ("minutes", MINUTE) if length_ms > 30 * MINUTE else ("seconds", SECOND)
