"""The pipeline's copy of the history: who is in which bed, and on which device.

It decides only what readings share gates and rules. Whose chart they go to is decided as they are stored.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from adapter.core.entities import Patient
from adapter.core.model import PatientId
from adapter.core.times import FOREVER
from adapter.patients.details import other_numbers
from adapter.patients.model import Stay
from adapter.patients.subjects import is_bed


class Whereabouts:
    def __init__(self) -> None:
        self.stays: dict[str, Sequence[Stay]] = {}
        """By the key of a bed or a device."""
        self._survivors: Mapping[str, str] = {}
        self._by_patient: dict[str, list[Stay]] = {}

    def update(
        self, stays: Mapping[str, Sequence[Stay]], survivors: Mapping[str, str] | None, since_ms: Mapping[str, int]
    ) -> None:
        """Replace the stays of some subjects: all, or those from its time in `since_ms` on.

        `survivors` has, by retired key, the patients that merges have kept.
        """
        for subject, recent in stays.items():
            old = self.stays.get(subject, ())
            kept = bisect_right(old, since_ms.get(subject, -FOREVER), key=lambda stay: stay.until_ms)
            for stay in old[kept:]:
                self._by_patient[stay.patient.key].remove(stay)
                if not self._by_patient[stay.patient.key]:
                    del self._by_patient[stay.patient.key]
            for stay in recent:
                self._by_patient.setdefault(stay.patient.key, []).append(stay)
            self.stays[subject] = [*old[:kept], *recent]
        if survivors is not None:
            self._survivors = survivors

    def key_of(self, named: PatientId) -> str:
        authorities = {stay.patient.authority.casefold() for stay in self._stays_of(named.id)} - {""}
        is_another = named.authority and authorities and named.authority.casefold() not in authorities
        key = Patient(named.id, named.authority, shares_id=bool(is_another)).key
        return self.survivor(key)

    def survivor(self, key: str) -> str:
        """The key that a patient has after all merges."""
        return self._survivors.get(key, key)

    def knows(self, key: str) -> bool:
        return key in self._by_patient

    def has_number(self, key: str, number: str) -> bool:
        """Whether this is one of the patient's further ids, or the number of a visit or account of theirs."""
        return any(number in other_numbers(stay.patient) for stay in self._stays_of(key))

    def bed_of(self, key: str, time_ms: int) -> str | None:
        stays = [stay for stay in self._stays_of(key) if is_bed(stay.bed) and stay.since_ms <= time_ms < stay.until_ms]
        return max(stays, key=lambda stay: stay.since_ms).bed if stays else None

    def _stays_of(self, key: str) -> list[Stay]:
        return self._by_patient.get(key, [])
