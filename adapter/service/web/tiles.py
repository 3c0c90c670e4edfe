"""Makes the tile of a place: its level, its open events with the values behind them, and its first values."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from adapter.core.model import Event
from adapter.core.times import SECOND
from adapter.service.web.labels import name_of
from adapter.service.web.snapshot import Place, Snapshot
from adapter.service.web.values import Candidate, ShownValue, best_of, part_text, text_of

_LEVELS = ("attention", "partial", "ok", "idle")
"""The worst first."""
_MOST_VALUES, _MOST_VALUES_WITH_TRENDS, _MOST_TRENDS = 6, 10, 4
_MOST_VALUES_OF_EVENT = 3


class ShownEvent(Struct):
    text: str
    priority: str
    age_s: int
    values: list[ShownValue]
    was: str
    """What the first value was at the event, in words; empty if it is the same now."""


class Tile(Struct, omit_defaults=True):
    """The defaults are those of a bed that is well, which keeps a large ward's JSON small."""

    name: str
    values: list[ShownValue]
    level: str = "ok"
    state: str = "live"
    cause: str = ""
    events: list[ShownEvent] = []
    """The open patient events, the most urgent first."""
    has_bed: bool = True


def tile(snapshot: Snapshot, place: Place, with_trends: bool) -> Tile:
    readings, now_ms = snapshot.readings(place), snapshot.clock.wall_ms()
    best = list(best_of(readings, snapshot.scores).values())
    if with_trends:
        values = [it.shown(now_ms) for it in best[:_MOST_TRENDS]]
        values += [it.shown() for it in best[_MOST_TRENDS:_MOST_VALUES_WITH_TRENDS]]
    else:
        values = [it.shown() for it in best[:_MOST_VALUES]]
    events = [shown_event(snapshot, event, readings) for event in place.open_events if not event.technical]
    return Tile(place.name, values, *condition(snapshot, place), events, bool(place.bed))


def condition(snapshot: Snapshot, place: Place) -> tuple[str, str, str]:
    """The level, state and cause of a place's worst device. The level is the report's, as the headline's is."""
    if not place.devices:
        return "idle", "spot check", ""
    name, device = min(place.devices.items(), key=lambda item: _LEVELS.index(item[1].level))
    state, cause = device.state, device.cause
    if state == "live" and cause:
        state = "signal lost"
    elif state == "live" and (problem := snapshot.problem_of.get(name)):
        state = problem.runbook.replace("-", " ")
    return device.level, state, f"{name}: {cause}" if cause and len(place.devices) > 1 else cause


def shown_event(snapshot: Snapshot, event: Event, readings: Iterable[Candidate]) -> ShownEvent:
    """An open event with the present values of its channels. One that has no valid value now gives the event's."""
    readings, now_ms = list(readings), snapshot.clock.wall_ms()
    own = [it for it in readings if it.device == event.device and it.text and not it.is_stale]
    best = best_of(readings, snapshot.scores)
    if event.rule in snapshot.scores:  # its text has the score, so the present one is added only if it is another
        score = best.get(event.rule)
        is_another = score and score.text != text_of(score.reading.channel, event.values)
        behind, was = [score.shown()] if score and is_another else [], ""
    else:
        best |= best_of(own, ())
        behind, was = _values_behind(snapshot, event, best), _was(snapshot, event, best)
    return ShownEvent(event.text, event.priority, max(0, now_ms - event.started_ms) // SECOND, behind, was)


def _values_behind(snapshot: Snapshot, event: Event, best: Mapping[str, Candidate]) -> list[ShownValue]:
    behind: dict[str, ShownValue] = {}
    for channel in filter(None, map(snapshot.site.catalogue.get, (event.channel or "", *event.values))):
        present = best.get(name_of(channel))
        if present and present.reading.frame.values.get(channel.name) is not None:
            behind.setdefault(present.name, present.shown())
        elif channel.name in event.values and channel.kind != "waveform":
            age_s = max(0, snapshot.clock.wall_ms() - event.time_ms) // SECOND
            text = part_text(channel, event.values[channel.name])
            behind.setdefault(channel.name, ShownValue(channel.name, text, age_s, channel.kind != "episodic"))
    return list(behind.values())[:_MOST_VALUES_OF_EVENT]


def _was(snapshot: Snapshot, event: Event, best: Mapping[str, Candidate]) -> str:
    """An event stays open for a while after its value has recovered, and would then look unfounded."""
    channel = snapshot.site.catalogue.get(event.channel or "")
    if not channel or not (present := best.get(name_of(channel))):
        return ""
    then, now = (part_text(channel, it.get(channel.name)) for it in (event.values, present.reading.frame.values))
    part = f"{channel.name.rpartition('_')[2]} " if channel.panel else ""
    return f"{part}was {then}" if then and now and then != now else ""
