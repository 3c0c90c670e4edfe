"""Everything that watches one patient: rules, scores, and the memory of waveforms.

It does no I/O and reads no clock, so the daemon and `replay` run this same code.
"""

from collections.abc import Callable, Container, Iterable, Sequence

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue
from adapter.core.model import Arrival, Block, Event, Frame
from adapter.rules.coverage import Coverage
from adapter.rules.dispatch import Dispatcher
from adapter.rules.rule import Rule
from adapter.rules.saved import SavedRules
from adapter.rules.scores.score import Score
from adapter.rules.scores.scorer import Scored, Scorer
from adapter.rules.timeline import JITTER_MS, SampleTime, Timeline
from adapter.rules.waves import WaveMemory


class BedWatch:
    """Runs the rules and scores of one patient.

    `remembered` is the last stored event of each rule and score. `spo2_scale` gives the patient's present one.
    """

    def __init__(
        self,
        rules: Iterable[Rule],
        bed: str,
        catalogue: Catalogue,
        remembered: Iterable[Event] = (),
        scores: Iterable[Score] = (),
        spo2_scale: Callable[[], int] = lambda: 1,
    ) -> None:
        last = {event.rule: event for event in remembered}
        self._timeline = Timeline()
        self._scorers = [Scorer(score, bed, last.pop(score.name, None), spo2_scale) for score in scores]
        self._rules = Dispatcher(rules, bed, catalogue, last.values(), self._timeline)
        self._coverage = Coverage([(run.plan, run.inputs.signals) for run in self._rules.runs])
        self.scored: list[Frame] = []
        """The scores' new values. The caller charts them and empties the list."""
        self.waves = WaveMemory(catalogue)
        """The caller fills it, if anyone wants strips."""
        self._restored_until_ms: dict[str, int] = {}
        """For each device that has not spoken since a restart, the time of its last sample before."""

    @property
    def faults(self) -> dict[str, str]:
        """The type of exception, for each rule whose plug-in function has lately raised one."""
        return {run.plan.name: run.fault for run in self._rules.runs if run.fault}

    @property
    def too_slow(self) -> dict[str, str]:
        """The cause and the remedy, for each rule that has its channels but cannot fire since they come too seldom."""
        return self._coverage.current().too_slow

    @property
    def lacking(self) -> dict[str, list[str]]:
        """The channels that no device has given, for each rule that cannot fire without them."""
        return self._coverage.current().lacking

    @property
    def is_busy(self) -> bool:
        """Whether a hold has begun or a rule's episode is open."""
        return self._rules.is_busy

    def observe(self, frame: Frame, is_in_doubt: bool = False) -> Sequence[Event]:
        """Give a frame to the rules and scores, and return their events.

        A frame that may be another patient's can raise a rule's event, but is no part of a score.
        """
        if self._restored_until_ms and not (frame.stamp.waited or frame.once):
            self._check_restored_time(frame)
        sample = self._timeline.place(frame.device, frame.stamp, episodic=bool(frame.once))
        if is_in_doubt or not self._scorers:
            return self._rules.observe(frame.values, sample)
        scored: list[Scored] = []
        for scorer in self._scorers:
            scored += scorer.observe(frame, sample)
        return self._observe_with(scored, frame, sample) if scored else self._rules.observe(frame.values, sample)

    def observe_block(self, block: Block) -> Sequence[Event]:
        return self._rules.observe_block(block)

    def tick(self, now_ms: int, waiting: Container[str]) -> Sequence[Event]:
        """Act on silence up to this monotonic time. `waiting` has the devices whose backlog may yet come."""
        if not self._scorers:
            return self._rules.tick(now_ms, waiting)
        events = self._use(each for scorer in self._scorers for each in scorer.tick(now_ms))
        return [*events, *self._rules.tick(now_ms, waiting)]

    def flush(self) -> list[Event]:
        """Work out the scores that are due, since no more frames will come."""
        return self._use(each for scorer in self._scorers for each in scorer.flush())

    def save(self) -> SavedRules:
        """The progress of the rules and scores.

        The result shares its holds with the running rules, so encode it before the next sample.
        """
        scores = {scorer.score.name: saved for scorer in self._scorers if (saved := scorer.save())}
        return replace(self._rules.save(), scores=scores)

    def restore(self, saved: SavedRules, now: Arrival) -> None:
        """Go on from an earlier run, before the first sample. To the rules, the restart is a pause of the devices."""
        self._timeline.restore(saved.offsets_ms, now)
        self._rules.restore(saved)
        for scorer in self._scorers:
            if score := saved.scores.get(scorer.score.name):
                scorer.restore(score, self._timeline.restored(score.scored))
        self._restored_until_ms = {device: clock.latest_ms for device, clock in self._timeline.clocks.items()}

    def _observe_with(self, scored: list[Scored], frame: Frame, sample: SampleTime) -> list[Event]:
        """Give the rules the scores and the frame, in the order of their times."""
        events = self._use(each for each in scored if each.sample is not sample)
        events += self._rules.observe(frame.values, sample)
        return events + self._use(each for each in scored if each.sample is sample)

    def _use(self, scored: Iterable[Scored]) -> list[Event]:
        events = []
        for each in scored:
            self.scored.append(each.frame)
            events += each.events
            if not each.is_late:
                # A sample of its own, so that no rule takes the frame's values for new a second time.
                events += self._rules.observe(each.frame.values, replace(each.sample))
        return events

    def _check_restored_time(self, frame: Frame) -> None:
        """Forget what was restored if the device's clock went back during the restart.

        New samples would look old otherwise.
        """
        if frame.stamp.time_ms < self._restored_until_ms.pop(frame.device, 0) - JITTER_MS:
            self._restored_until_ms = {}
            self._timeline.clocks.clear()
            self._rules.forget()
            for scorer in self._scorers:
                scorer.forget()
