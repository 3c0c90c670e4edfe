"""Saves how far each subject's rules and scores have got, and lets them go on from there after a restart."""

from collections.abc import Mapping

import msgspec

from adapter.core.ids import digest
from adapter.core.model import Arrival
from adapter.core.times import FOREVER, HOUR, MINUTE, SECOND
from adapter.pipeline.subject import Subject, occupancy_at
from adapter.pipeline.ward import Ward
from adapter.rules.saved import SavedRules
from adapter.store import rule_progress
from adapter.store.outbox import Outbox

BUSY_EVERY_MS = 5 * SECOND
"""For a subject with a hold under way or a new spot check. A crash loses at most this much of them."""
IDLE_EVERY_MS = 5 * MINUTE
LONGEST_STOP_MS = 4 * HOUR
_AT_ONCE = 10
"""Few enough to hold up no event. A ward with more subjects has more ticks, so all are reached in time."""


class _Saved(msgspec.Struct):
    """One subject's saved progress. It is stored as JSON, so a new field needs a default."""

    bed: str
    patient: str
    """A hash of the patient's key."""
    first_seen_ms: int
    seen_ms: int
    wall_ms: int
    rules: SavedRules


class ProgressSaver:
    def __init__(self, ward: Ward, outbox: Outbox) -> None:
        self._ward, self._outbox = ward, outbox
        self._looked_ms = -FOREVER
        self._to_look_at: list[str] = []
        self._saved: dict[str, tuple[int, bool]] = {}
        """By subject: when it was last saved, on the monotonic clock, and whether it was busy then."""

    def tick(self, now: Arrival) -> None:
        """Look at every subject now and then, a few at a time, and save those that are due."""
        subjects = self._ward.subjects
        if not self._to_look_at and now.monotonic_ms - self._looked_ms >= BUSY_EVERY_MS:
            self._looked_ms, self._to_look_at = now.monotonic_ms, list(subjects)
            self._saved = {key: saved for key, saved in self._saved.items() if key in subjects}
        keys, self._to_look_at = self._to_look_at[:_AT_ONCE], self._to_look_at[_AT_ONCE:]
        self._save([it for key in keys if (it := subjects.get(key)) and self._is_due(it, now)], now)

    def flush(self, now: Arrival) -> None:
        self._save(list(self._ward.subjects.values()), now)

    def restore(self, stored: Mapping[str, bytes], now: Arrival) -> None:
        """Go on from progress that is recent, and whose samples are all still known to be one patient's."""
        for key, encoded in stored.items():
            try:
                saved = msgspec.json.decode(encoded, type=_Saved)
            except msgspec.DecodeError:  # from another version; the holds then begin again
                continue
            subject = self._ward.subject(key, saved.bed)
            occupancy = occupancy_at(subject.stays, saved.seen_ms)
            has_stayed = occupancy.since_ms <= saved.first_seen_ms
            is_same_patient = has_stayed and digest(occupancy.patient_id) == saved.patient
            has_other_episodes = subject.open_episodes and subject.occupancy != occupancy
            if is_same_patient and not has_other_episodes and 0 <= now.wall_ms - saved.wall_ms <= LONGEST_STOP_MS:
                subject.occupancy, subject.first_seen_ms = occupancy, saved.first_seen_ms
                subject.seen_ms, subject.active_ms = max(subject.seen_ms, saved.seen_ms), now.monotonic_ms
                self._ward.start_watch(subject).restore(saved.rules, now)

    def _is_due(self, subject: Subject, now: Arrival) -> bool:
        saved_ms, was_busy = self._saved.get(subject.key, (-FOREVER, False))
        if not subject.watch:
            return False
        is_old = subject.active_ms > saved_ms and now.monotonic_ms - saved_ms >= IDLE_EVERY_MS
        # One more save after it was busy, or a crash would bring back a hold that had ended.
        is_changing = subject.watch.is_busy and subject.active_ms >= saved_ms
        return is_old or is_changing or (was_busy and not subject.watch.is_busy) or subject.checked_ms >= saved_ms

    def _save(self, subjects: list[Subject], now: Arrival) -> None:
        encoded = {}
        for subject in subjects:
            if subject.watch and ((rules := subject.watch.save()).signals or rules.scores):
                patient = digest(subject.occupancy.patient_id)
                saved = _Saved(subject.bed, patient, subject.first_seen_ms, subject.seen_ms, now.wall_ms, rules)
                encoded[subject.key] = msgspec.json.encode(saved)
            self._saved[subject.key] = now.monotonic_ms, bool(subject.watch and subject.watch.is_busy)
        if encoded:
            self._outbox.write(rule_progress.save, encoded)
