"""Finds the subject of each frame: the bed or the patient whose rules are to see it."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from adapter.core.model import Arrival, PatientId, Stamp
from adapter.core.text import printable
from adapter.links.settings import Device
from adapter.patients.attribution import FIXED_TO_BED, Evidence
from adapter.patients.ids import MAX_ID_LENGTH, chosen_id, is_valid_id
from adapter.patients.settings import Patients
from adapter.patients.subjects import device_subject, patient_subject
from adapter.pipeline.device import DeviceState
from adapter.pipeline.subject import Occupancy, Subject, lookup_ms, occupancy_at
from adapter.pipeline.ward import PATIENT_LEFT, Ward
from adapter.rules.watch import BedWatch


class Placement:
    def __init__(self, ward: Ward, patients: Patients, on_new_patient: Callable[[DeviceState], None]) -> None:
        self.patients = patients
        self._ward, self._on_new_patient = ward, on_new_patient

    def evidence(self, config: Device, bed: str, ids: tuple[PatientId, ...]) -> Evidence:
        """What a device's settings, and the ids on one of its frames, say about that frame's patient."""
        follows_patient = config.patient_from != "bed"
        if not ids or (config.patient_check == "off" and config.patient_from != "reading"):
            return Evidence(config.patient_from, device_bed=bed) if follows_patient else FIXED_TO_BED
        chosen = chosen_id(ids, self.patients)
        given = chosen or ids[0]
        parts = given.id, given.authority or self.patients.id_authority or "", given.id_type or self.patients.id_type
        named = PatientId(*(printable(part[:MAX_ID_LENGTH]) for part in parts))
        is_unclear = not (chosen and is_valid_id(chosen.id))
        return Evidence(config.patient_from, config.patient_check, named, is_unclear, bed if follows_patient else "")

    def first_subject(self, device: str, bed: str, evidence: Evidence, time_ms: int) -> Subject:
        return self._subject_of(device, evidence, time_ms) if evidence.follows_patient else self._ward.subject(bed, bed)

    def place(
        self, device: DeviceState, ids: tuple[PatientId, ...] | None, stamp: Stamp
    ) -> tuple[Subject, BedWatch | None]:
        """Find what an output is about, and the rules that watch that; None if it comes too late for them.

        `ids` is None for a wave or an alarm that names nobody. It never inherits a patient whose wristband was scanned.
        """
        if ids != device.named_ids and (ids is not None or device.config.patient_from == "reading"):
            device.named_ids, device.evidence = ids or (), self.evidence(device.config, device.bed, ids or ())
            if device.evidence is FIXED_TO_BED:
                device.subject.evidence.pop(device.name, None)
        subject, evidence = device.subject, device.evidence
        is_late = stamp.time_ms < device.latest_ms and not stamp.by_gateway
        if not is_late:
            device.latest_ms = stamp.time_ms
        if evidence is not FIXED_TO_BED:
            if evidence.follows_patient:
                subject = self._subject_of(device.name, evidence, lookup_ms(stamp))
                if subject is not device.subject and is_late and evidence.patient_from == "association":
                    return subject, None
                self._move(device, subject, stamp.time_ms)
            subject.evidence[device.name] = evidence, stamp.time_ms
        return subject, self._ward.watch_for(subject, stamp)

    def is_in_doubt(self, device: DeviceState) -> bool:
        """Whether the device's last output may be about another patient than its subject's."""
        evidence, whereabouts = device.evidence, self._ward.whereabouts
        if not evidence.named or evidence.patient_from == "reading":
            return evidence.is_unclear
        named, subject = whereabouts.key_of(evidence.named), device.subject

        def is_the_patient(key: str) -> bool:
            return key == subject.occupancy.patient_id or patient_subject(key) == subject.key

        if is_the_patient(named):
            return False
        # As in `attribute`, the number alone is enough for doubt, and a number of the patient's visit confirms them.
        known = next(filter(whereabouts.knows, (named, whereabouts.survivor(evidence.named.id))), None)
        if known and not is_the_patient(known):
            return True
        patient = self.patient_of(device, device.latest_ms)
        return evidence.check == "strict" and not (patient and whereabouts.has_number(patient, evidence.named.id))

    def combined_evidence(
        self, device: str, subject: Subject, others: Mapping[str, DeviceState], time_ms: int
    ) -> Evidence:
        """The device's evidence for a score or a strip, naming the bed and attached devices that `others` add to it."""
        evidence, _ = subject.evidence.get(device, (FIXED_TO_BED, 0))
        sources: set[str] = set()
        for other in others.values() if subject.evidence else ():  # else all its devices are fixed to the bed
            if other.name == device or other.subject is not subject or other.good_ms is None:
                continue
            if other.config.patient_from == "bed" and evidence.follows_patient:
                sources.add(subject.key)
            elif other.config.patient_from == "association" and self._association(other.name, time_ms).patient_id:
                sources.add(device_subject(other.name))
        return replace(evidence, other_sources=tuple(sorted(sources))) if sources else evidence

    def follow_in_silence(self, device: DeviceState, now: Arrival) -> None:
        """Move an attached device to its present subject, since an association can end while the device is silent."""
        if device.config.patient_from == "association" and not now.behind:
            self._move(device, self._subject_of(device.name, device.evidence, now.wall_ms), now.wall_ms)

    def note_occupancy(
        self, device: DeviceState, subject: Subject, watch: BedWatch | None, stamp: Stamp, is_valid: bool
    ) -> None:
        """Keep track of the stay that the device's frames belong to, and of how long they have had none."""
        evidence = device.evidence
        if evidence.patient_from == "bed":
            occupancy = subject.occupancy if watch else occupancy_at(subject.stays, lookup_ms(stamp))
        elif evidence.patient_from == "reading" and evidence.named:
            device.unassigned_since_ms = None
            return
        else:
            occupancy = self._association(device.name, lookup_ms(stamp))
        if occupancy is not device.occupancy:
            device.stay_number += not occupancy.is_same_as(device.occupancy)
            device.occupancy = occupancy
        if occupancy.patient_id:
            device.unassigned_since_ms = None
        elif is_valid:
            device.unassigned_until_ms = stamp.time_ms
            if device.unassigned_since_ms is None:
                device.unassigned_since_ms = stamp.time_ms

    def patient_of(self, device: DeviceState, time_ms: int) -> str | None:
        """The key of the device's patient at that time, or of the last whom it named."""
        if device.evidence.follows_patient:
            return self._followed_patient(device.name, device.evidence, time_ms)
        return occupancy_at(device.subject.stays, time_ms).patient_id

    def _subject_of(self, device: str, evidence: Evidence, time_ms: int) -> Subject:
        """The subject of a device that follows patients: its patient's bed, else that patient, else the device."""
        if not (patient := self._followed_patient(device, evidence, time_ms)):
            return self._ward.subject(device_subject(device), evidence.device_bed)
        bed = self._ward.whereabouts.bed_of(patient, time_ms)
        return self._ward.subject(bed or patient_subject(patient), evidence.device_bed)

    def _followed_patient(self, device: str, evidence: Evidence, time_ms: int) -> str | None:
        if evidence.patient_from == "reading" and evidence.named:
            return self._ward.whereabouts.key_of(evidence.named)
        return self._association(device, time_ms).patient_id

    def _association(self, device: str, time_ms: int) -> Occupancy:
        return occupancy_at(self._ward.whereabouts.stays.get(device_subject(device), ()), time_ms)

    def _move(self, device: DeviceState, subject: Subject, time_ms: int) -> None:
        """Let a device that follows patients be about this subject from now on."""
        if subject is device.subject:
            return
        if device.config.patient_from == "association":
            self._ward.take_off(device.subject, device.name, time_ms)
        else:  # a spot check goes on counting for its patient after the trolley has left
            self._ward.end_episodes_of(device.subject, device.name, time_ms, PATIENT_LEFT)
        device.subject = subject
        self._on_new_patient(device)
