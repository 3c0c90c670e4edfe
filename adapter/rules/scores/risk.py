"""Turns a score's results into an episode, which starts and escalates when the risk class rises."""

from msgspec.structs import replace

from adapter.core.model import RANK, Event, Value
from adapter.core.times import FOREVER, MINUTE
from adapter.rules.run import ended, escalation_time
from adapter.rules.scores.score import Result, Score
from adapter.rules.timeline import SampleTime

SETTLE_MS = 5 * MINUTE
"""How long a monitor's scores must stay in a lower class, so that a patient at a limit does not alert repeatedly."""


class RiskWatch:
    def __init__(self, score: Score, bed: str, remembered: Event | None) -> None:
        self._score, self._bed = score, bed
        self.last_event = remembered
        self.risk = 0
        """The class that the patient is known to have reached. Only a complete score lowers it."""
        self.lower_since_ms = FOREVER
        """Since when the scores have been in a lower class than that."""
        if remembered and remembered.phase != "end":
            ranks = [RANK[risk.priority] for risk in score.spec.risks]
            self.risk = next((i for i, rank in enumerate(ranks) if i and rank >= RANK[remembered.priority]), 1)

    def observe(self, result: Result, values: dict[str, Value], sample: SampleTime, is_spot_check: bool) -> list[Event]:
        last, time_ms = self.last_event, sample.stamp.time_ms
        if last and sample.stamp.waited and time_ms <= last.time_ms:
            return []  # it had its effect before a restart
        episode = last if last and last.phase != "end" else None
        if result.risk > self.risk:
            event = self._risen(episode, result, values, sample)
        elif not self._has_fallen(result, sample.time_ms, is_spot_check):
            return []
        elif result.risk or not episode:
            self.risk, self.lower_since_ms = result.risk, FOREVER
            return []
        else:
            event = replace(ended(episode, time_ms), device=sample.clock.device, values=values)
        self.last_event, self.risk, self.lower_since_ms = event, result.risk, FOREVER
        return [event]

    def _has_fallen(self, result: Result, time_ms: int, is_spot_check: bool) -> bool:
        if result.missing or result.risk == self.risk:
            self.lower_since_ms = FOREVER
            return False
        self.lower_since_ms = min(self.lower_since_ms, time_ms)
        return is_spot_check or time_ms - self.lower_since_ms >= SETTLE_MS

    def _risen(self, episode: Event | None, result: Result, values: dict[str, Value], sample: SampleTime) -> Event:
        spec, time_ms = self._score.spec, sample.stamp.time_ms
        risk = spec.risks[result.risk]
        if episode:
            time_ms = escalation_time(episode, time_ms)
        elif self.last_event and self.last_event.started_ms == time_ms:
            time_ms += 1  # an episode is known by the time of its start
        return Event(
            bed=self._bed,
            rule=spec.name,
            phase="escalate" if episode else "start",
            time_ms=time_ms,
            started_ms=episode.started_ms if episode else time_ms,
            onset_ms=episode.onset_ms if episode else time_ms,
            device=sample.clock.device,
            priority=risk.priority,
            text=f"{spec.label} {self._score.describe(values)}",
            channel=next(iter(values)),
            values=values,
        )
