"""Keeps each subject's rules and episodes with the patient they began with, and publishes their events."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue
from adapter.core.model import RANK, Arrival, Event, Stamp
from adapter.core.times import FOREVER, HOUR, SECOND
from adapter.patients.attribution import FIXED_TO_BED, Evidence
from adapter.patients.model import Stay
from adapter.patients.subjects import device_of, device_subject, is_bed, patient_subject
from adapter.pipeline.subject import LATEST_MS, Origin, Subject, lookup_ms, occupancy_at
from adapter.pipeline.whereabouts import Whereabouts
from adapter.rules.load import Rule
from adapter.rules.run import ended
from adapter.rules.scores.score import Score
from adapter.rules.watch import BedWatch

PATIENT_LEFT = "patient left"
PATIENT_CHANGED = "patient changed"
QUIET_MS = 2 * SECOND
"""While a subject's samples flow, their time and not the box's says when its patient leaves."""
FORGET_AFTER_MS = 12 * HOUR
"""How long the rules' state is kept for a patient who has no bed and gives no readings."""

PublishEvent = Callable[[Event, Origin, bool], None]
"""Takes the event, what decides its patient, and whether the box's clock dated it."""


class Ward:
    def __init__(
        self, publish: PublishEvent, on_new_occupant: Callable[[Subject], None], on_scored: Callable[[Subject], None]
    ) -> None:
        self.subjects: dict[str, Subject] = {}
        self.whereabouts = Whereabouts()
        self.spo2_scales: Mapping[str, int] = {}
        """By patient, oldest choice first."""
        self._publish, self._on_scored = publish, on_scored
        self._on_new_occupant = on_new_occupant
        self._rules: Sequence[Rule] = ()
        self._scores: Sequence[Score] = ()
        self._catalogue = Catalogue(())

    def subject(self, key: str, bed: str) -> Subject:
        if key not in self.subjects:
            self.subjects[key] = Subject(key, key if is_bed(key) else bed, self.whereabouts.stays.get(key, ()))
        return self.subjects[key]

    def set_rules(self, rules: Sequence[Rule], scores: Sequence[Score], catalogue: Catalogue) -> None:
        """Use these rules and scores from now on. Their holds begin again; open episodes carry on."""
        self._rules, self._scores, self._catalogue = rules, scores, catalogue
        for subject in self.subjects.values():
            if subject.watch:
                self.flush_scores(subject)
                self.start_watch(subject)

    def restore(
        self, events: Iterable[Event], origins: Mapping[str, tuple[int, dict[str, Evidence]]], now: Arrival
    ) -> None:
        """Take over an earlier run's episodes. `origins` has, by alert id, the origin of each one's start."""
        for event in events:
            subject = self.subject(event.subject_key, event.bed)
            subject.episodes[event.rule] = event
            subject.origins[event.rule] = Origin(*origins.get(event.alert_id, (event.started_ms, {})))
            if not is_bed(subject.key):
                subject.active_ms = now.monotonic_ms
        for subject in self.subjects.values():
            if subject.open_episodes:
                subject.first_seen_ms = subject.seen_ms = max(map(subject.patient_time_of, subject.open_episodes))
                subject.occupancy = occupancy_at(subject.stays, subject.seen_ms)
                self._end_earlier_episodes(subject)

    def set_stays(
        self,
        stays: Mapping[str, Sequence[Stay]],
        survivors: Mapping[str, str] | None = None,
        since_ms: Mapping[str, int] | None = None,
    ) -> None:
        """Take a change of the history, as `Whereabouts.update` does, and end the episodes that it takes away."""
        self.whereabouts.update(stays, survivors, since_ms or {})
        for device in filter(None, map(device_of, stays)):
            self._drop_corrected_spot_checks(device)
        for subject in filter(None, map(self.subjects.get, stays)):
            subject.stays = self.whereabouts.stays[subject.key]
            if not subject.watch:
                continue
            now = occupancy_at(subject.stays, subject.seen_ms)
            if now.patient_id != subject.occupancy.patient_id:
                self._end_watch(subject)
                continue
            subject.occupancy = now
            if now.since_ms > min([subject.first_seen_ms, *map(subject.patient_time_of, subject.open_episodes)]):
                self._end_earlier_episodes(subject)

    def forget_stays(self, ended_before_ms: int) -> None:
        """Let go of the stays that are past retention, as the store does."""
        old = {key: own for key, own in self.whereabouts.stays.items() if own and own[0].until_ms < ended_before_ms}
        self.whereabouts.update(
            {key: [it for it in own if it.until_ms >= ended_before_ms] for key, own in old.items()}, None, {}
        )
        for subject in filter(None, map(self.subjects.get, old)):
            subject.stays = self.whereabouts.stays[subject.key]

    def watch_for(self, subject: Subject, stamp: Stamp) -> BedWatch | None:
        """The rules of the patient that a sample belongs to; None if that one's rules have stopped."""
        at_ms = lookup_ms(stamp)
        subject.active_ms = stamp.arrived_ms
        if subject.watch:
            if at_ms < subject.occupancy.since_ms:
                return None
            if at_ms < subject.occupancy.until_ms:
                if at_ms > subject.seen_ms or subject.seen_ms == LATEST_MS:
                    subject.seen_ms = at_ms
                return subject.watch
            self._end_watch(subject)
        subject.occupancy, subject.first_seen_ms, subject.seen_ms = occupancy_at(subject.stays, at_ms), at_ms, at_ms
        return self.start_watch(subject)

    def tick(self, now: Arrival, waiting: Container[str], waiting_subjects: Container[str], share: slice) -> None:
        for subject in list(self.subjects.values())[share]:
            if not subject.watch:
                continue
            if events := subject.watch.tick(now.monotonic_ms, waiting):
                self.announce(subject, events)
            if subject.watch.scored:
                self._on_scored(subject)
            is_over = subject.occupancy.until_ms <= (LATEST_MS if now.behind else now.wall_ms)
            if is_over and now.monotonic_ms - subject.active_ms > QUIET_MS and subject.key not in waiting_subjects:
                self._end_watch(subject)

    def forget_unused(self, in_use: Container[Subject], now: Arrival) -> list[Subject]:
        """Drop the subjects that no device is about any more, and give them. A bed's open episodes keep it."""
        forgotten = []
        for subject in list(self.subjects.values()):
            is_idle = subject not in in_use and now.monotonic_ms - subject.active_ms > FORGET_AFTER_MS
            if is_idle and not (is_bed(subject.key) and subject.open_episodes):
                self.announce(
                    subject, [ended(each, now.wall_ms, "no further readings") for each in subject.open_episodes]
                )
                forgotten.append(self.subjects.pop(subject.key))
        return forgotten

    def announce(self, subject: Subject, events: Iterable[Event], by_gateway: bool = False) -> None:
        for event in events:
            origin = subject.origin_of(event)
            if event.phase == "start":
                subject.origins[event.rule] = origin
            self._record(subject, event, origin, by_gateway)

    def end_episodes_of(self, subject: Subject, device: str, time_ms: int, reason: str) -> None:
        """End the episodes that are about a device, as opposed to those of rules."""
        about = [event for event in subject.open_episodes if event.device == device and event.rule != event.name]
        self.announce(subject, [ended(event, time_ms, reason) for event in about])

    def take_off(self, subject: Subject, device: str, time_ms: int) -> None:
        """End the episodes of a device that has left a subject, and let its last values count there no longer."""
        self.flush_scores(subject)
        own = [event for event in subject.open_episodes if event.device == device]
        self.announce(subject, [ended(event, time_ms, PATIENT_LEFT) for event in own])
        subject.evidence.pop(device, None)
        if subject.watch:
            self.start_watch(subject)

    def flush_scores(self, subject: Subject) -> None:
        """Publish a score that still waits for more of its spot check, before its watch or its device goes."""
        if subject.watch:
            self.announce(subject, subject.watch.flush())
            self._on_scored(subject)

    def start_watch(self, subject: Subject) -> BedWatch:
        episodes, scale = subject.episodes.values(), partial(self._spo2_scale, subject)
        subject.watch = BedWatch(self._rules, subject.bed, self._catalogue, episodes, self._scores, scale)
        return subject.watch

    def _drop_corrected_spot_checks(self, device: str) -> None:
        """Keep a spot check that turns out to be another patient's from counting for scores and rules."""
        corrections = self.whereabouts.stays[device_subject(device)]
        for subject in self.subjects.values():
            evidence, time_ms = subject.evidence.get(device, (FIXED_TO_BED, 0))
            if evidence.patient_from == "reading" and evidence.named:
                patient = occupancy_at(corrections, time_ms).patient_id
                if patient and patient != self.whereabouts.key_of(evidence.named):
                    self.take_off(subject, device, time_ms)

    def _spo2_scale(self, subject: Subject) -> int:
        scales = {self.whereabouts.survivor(key): scale for key, scale in self.spo2_scales.items()}
        if is_bed(subject.key):
            return scales.get(subject.occupancy.patient_id or "", 1)
        return next((scale for key, scale in scales.items() if patient_subject(key) == subject.key), 1)

    def _end_earlier_episodes(self, subject: Subject) -> None:
        """End the episodes from before the occupant came, which were someone else's, and start the rules anew."""
        for episode in subject.open_episodes:
            if subject.patient_time_of(episode) < subject.occupancy.since_ms:
                self._end(subject, episode)
        subject.first_seen_ms = subject.seen_ms
        self.start_watch(subject)

    def _end_watch(self, subject: Subject) -> None:
        self.flush_scores(subject)
        for episode in subject.open_episodes:
            self._end(subject, episode)
        subject.watch = None
        self._on_new_occupant(subject)

    def _end(self, subject: Subject, episode: Event) -> None:
        """End an episode in the chart of its start, dated when that patient left or, if they have not, now."""
        origin = subject.origins.get(episode.rule) or Origin(episode.started_ms, {})
        own = occupancy_at(subject.stays, origin.time_ms)
        if own.until_ms == FOREVER:
            end = ended(episode, episode.time_ms if subject.seen_ms == LATEST_MS else subject.seen_ms, PATIENT_CHANGED)
        else:
            end = ended(episode, own.until_ms - 1, PATIENT_LEFT if own.patient_id else PATIENT_CHANGED)
        self._record(subject, end, origin, False)

    def _record(self, subject: Subject, event: Event, origin: Origin, by_gateway: bool) -> None:
        if not is_bed(subject.key):
            event = replace(event, subject=subject.key)
            origin = origin if origin.evidence else subject.origin_of(event)
        if event.phase != "start" and (before := subject.episodes.get(event.rule)):
            highest = before.earlier_priority or before.priority
            event = replace(event, earlier_priority=highest if RANK[highest] > RANK[event.priority] else None)
        subject.episodes[event.rule] = event
        self._publish(event, origin, by_gateway)
