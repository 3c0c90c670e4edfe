"""Runs rows through the daemon's own intake and rules, as if one device had sent them live."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue
from adapter.core.model import Arrival, Event, Frame, Value
from adapter.core.times import FOREVER, to_ms
from adapter.driver import Readings
from adapter.pipeline.intake.device import DeviceIntake
from adapter.replay.recording import Row
from adapter.rules.load import Rule
from adapter.rules.scores.score import Score
from adapter.rules.watch import BedWatch

# Intake believes no clock that shows 1970, and rules look only at differences of time.
_FIRST_ROW_MS = to_ms(datetime(2020, 1, 1, tzinfo=UTC))

Moment = tuple[int, dict[str, Value | None]]


@dataclass
class Episode:
    events: list[Event]

    @property
    def start(self) -> Event:
        return self.events[0]

    @property
    def end(self) -> Event | None:
        """The event that ended the episode; None if the recording ends first."""
        return self.events[-1] if self.events[-1].phase == "end" else None


class Replay:
    """One run of the rules over a recording. All its times are milliseconds from the first row."""

    def __init__(
        self, rules: Sequence[Rule], bed: str, catalogue: Catalogue, scores: Sequence[Score] = (), spo2_scale: int = 1
    ) -> None:
        self.rules = [rule for rule in rules if rule.plan_for(bed)]
        self.bed = bed
        self.catalogue = catalogue
        self.intake = DeviceIntake("recording", bed, catalogue)
        self.watch = BedWatch(rules, bed, catalogue, scores=scores, spo2_scale=lambda: spo2_scale)
        self.scores = scores
        self.scored: list[tuple[int, dict[str, Value]]] = []
        """Each time at which a score was worked out, with its channels."""
        self.events: list[Event] = []
        self.length_ms = 0

    def play(self, rows: Iterable[Row], spot: bool = False) -> Iterator[Moment]:
        """Gathers `events`, and yields each time with the values that the rules saw then.

        With `spot`, each row is a new measurement, even where a cuff result equals the one before.
        """
        for now_ms, _, values in rows:
            self.length_ms = now_ms
            yield from self._observe(self.intake.overdue(now_ms))
            self._gather(self.watch.tick(now_ms, waiting=()))
            yield from self._take_scores()
            if values:
                arrival = Arrival(_FIRST_ROW_MS + now_ms, now_ms)
                readings = Readings(values, None, arrival.wall_ms, new=spot)
                yield from self._observe(self.intake.readings(readings, arrival))
        yield from self._observe(self.intake.overdue(FOREVER))
        self._gather(self.watch.flush())
        yield from self._take_scores()
        self.events.sort(key=lambda event: event.time_ms)

    @property
    def episodes(self) -> list[Episode]:
        by_id: dict[str, Episode] = {}
        for event in self.events:
            by_id.setdefault(event.alert_id, Episode([])).events.append(event)
        return list(by_id.values())

    def lacking(self, rule: Rule) -> list[str]:
        """The channels that the rule cannot fire without, and that never had a valid value."""
        return self.watch.lacking.get(rule.name, [])

    def _observe(self, frames: Iterable[Frame]) -> Iterator[Moment]:
        for frame in frames:
            self._gather(self.watch.observe(frame))
            yield frame.stamp.time_ms - _FIRST_ROW_MS, frame.values
            yield from self._take_scores()

    def _take_scores(self) -> Iterator[Moment]:
        frames, self.watch.scored = self.watch.scored, []
        for frame in frames:
            time_ms = frame.stamp.time_ms - _FIRST_ROW_MS
            self.scored += [(time_ms, frame.valid)] if frame.valid else []
            yield time_ms, frame.values

    def _gather(self, events: Iterable[Event]) -> None:
        for event in events:
            times = {name: getattr(event, name) - _FIRST_ROW_MS for name in ("time_ms", "started_ms", "onset_ms")}
            steps = tuple(replace(step, time_ms=step.time_ms - _FIRST_ROW_MS) for step in event.steps)
            self.events.append(replace(event, steps=steps, **times))
