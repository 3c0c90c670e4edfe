"""The pipeline's copy of the history: who is in which bed, and on which device.

It decides only what readings share gates and rules. Whose chart they go to is decided as they are stored.
"""

from collections.abc import Mapping, Sequence

from adapter.core.entities import Patient
from adapter.core.model import PatientId
from adapter.patients.model import Stay
from adapter.patients.subjects import is_bed


class Whereabouts:
    def __init__(self) -> None:
        self.stays: dict[str, Sequence[Stay]] = {}
        """By the key of a bed or a device."""
        self._survivors: Mapping[str, str] = {}
        self._subjects: dict[str, set[str]] = {}
        """By patient, the beds and devices that have or once had a stay of theirs."""

    def update(self, stays: Mapping[str, Sequence[Stay]], survivors: Mapping[str, str] | None = None) -> None:
        """Take the new stays of some subjects, and by retired key the patients that merges have kept."""
        for subject, own in stays.items():
            for stay in self.stays.get(subject, ()):
                self._subjects.get(stay.patient.key, set()).discard(subject)
                if not self._subjects.get(stay.patient.key, True):
                    del self._subjects[stay.patient.key]
            for stay in own:
                self._subjects.setdefault(stay.patient.key, set()).add(subject)
            self.stays[subject] = own
        if survivors is not None:
            self._survivors = survivors

    def key_of(self, named: PatientId) -> str:
        authorities = {stay.patient.authority for stay in self._stays_of(named.id)} - {""}
        is_another = named.authority and authorities and named.authority not in authorities
        key = Patient(named.id, named.authority, shares_id=bool(is_another)).key
        return self.survivor(key)

    def survivor(self, key: str) -> str:
        """The key that a patient has after all merges."""
        return self._survivors.get(key, key)

    def knows(self, key: str) -> bool:
        return key in self._subjects

    def bed_of(self, key: str, time_ms: int) -> str | None:
        stays = [stay for stay in self._stays_of(key) if is_bed(stay.bed) and stay.since_ms <= time_ms < stay.until_ms]
        return max(stays, key=lambda stay: stay.since_ms).bed if stays else None

    def _stays_of(self, key: str) -> list[Stay]:
        return [stay for it in self._subjects.get(key, ()) for stay in self.stays[it] if stay.patient.key == key]
