"""Where one patient was by their own movements, and the claims on beds and devices that follow."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients import sightings
from adapter.patients.associations import association_claims
from adapter.patients.corrections import corrected
from adapter.patients.details import has_numbers, is_outpatient, person, same_visit, updated
from adapter.patients.model import ABSENCES, ASSOCIATIONS, Kind, Movement
from adapter.patients.steps import Step, ends, steps_of
from adapter.patients.timeline import AWAY, EARLY, Claim, Period, in_effect, patched, within, without_patient

_LEAVES = (Kind.DISCHARGE, Kind.CANCEL_ADMIT)


class Itinerary:
    """One patient's steps and periods. It knows nothing of other patients, who may dispute the same beds."""

    def __init__(self, key: str, movements: Iterable[Movement]) -> None:
        self.key = key
        self._corrected = corrected(movements, key)
        self._movements = [each for each in self._corrected if each.kind not in ASSOCIATIONS]
        # Contradictions can only be found against the steps. If there are any, derive again with their doubts.
        self._derive([])
        self._challenges = list(sightings.challenges(self._movements, self._standing))
        if doubts := list(sightings.doubts(self._movements, self._standing)):
            self._derive(doubts)

    def claims(self, party: int) -> list[Claim]:
        """The patient's claims on beds and devices. `party` is a number that tells them from all others."""
        claims = [self._claim(step) for step in self._steps if step.bed]
        for movement, bed, time_ms in self._challenges:
            claims.append(Claim(bed, without_patient(movement), time_ms, time_ms, challenge=sightings.ANOTHER_SEEN))
        associations = [each for each in self._corrected if each.kind in ASSOCIATIONS]
        claims += association_claims(associations, self._discharges, self._lost_visits(), self.key)
        return [replace(claim, owner=self.key, party=party) for claim in claims]

    @cached_property
    def beds(self) -> list[str]:
        return sorted({step.bed for step in self._steps if step.bed})

    @cached_property
    def moved_visits(self) -> list[Movement]:
        """The movements that gave one of this patient's accounts or visits to another patient."""
        return [each for each in self._corrected if each.kind == Kind.MOVE_ACCOUNT]

    def is_on_visit_of(self, other_id: str, time_ms: int) -> bool:
        """Whether the patient is then on a visit that the hospital first recorded under that other patient's id."""
        moved = [step for step in self._standing if step.movement.moved_from == other_id and step.since_ms <= time_ms]
        return any(same_visit(step.patient, each.patient) for step in self._open_at(time_ms) for each in moved)

    def is_discharged(self, time_ms: int) -> bool:
        """Whether the last that is known by then is that the patient has left the hospital."""
        known = [step for step in self._standing if step.since_ms <= time_ms and not step.cause]
        known = [step for step in known if step.movement.kind not in _LEAVES or step in self._discharges]
        return bool(known) and known[-1] in self._discharges

    def is_present(self, time_ms: int) -> bool:
        """Whether the patient is known to have an open visit then."""
        return bool(self._open_at(time_ms)) and not self.is_discharged(time_ms)

    def details_at(self, time_ms: int, named: Patient) -> Patient:
        """A patient whom a device or an association names, with all that is known of them and of their visit."""
        patient = named if named.key == self.key else Patient(named.id)
        if open_steps := self._open_at(time_ms):
            step = open_steps[-1]
            patient = updated(patient, step.patient) if same_visit(patient, step.patient) else patient
        for movement in self._corrected:
            if movement.patient and movement.patient.key == self.key and movement.kind != Kind.DOUBT:
                patient = updated(patient, person(movement.patient))
        return patient.with_key(self.key)

    def movements_of_visit(self, numbers: list[Patient]) -> set[int]:
        """The serials of the movements that belong to the visit or account that has any of these numbers."""
        steps = [step for step in self._steps if any(has_numbers(step.patient, each) for each in numbers)]
        visits = [*numbers, *(step.patient for step in steps)]
        steps += [step for step in self._steps if any(has_numbers(step.patient, visit) for visit in visits)]
        found = [it for it in self._corrected if it.patient and any(has_numbers(it.patient, each) for each in visits)]
        found += [*(step.movement for step in steps), *self._made_during(steps)]
        return {movement.serial for movement in found}

    def _lost_visits(self) -> list[Movement]:
        """The movements that took the patient's only visit, or their id, away. The wristband was then another's."""
        kinds = Kind.MOVE_ACCOUNT, Kind.CANCEL_ADMIT
        found = (each for each in self._corrected if each.kind in kinds or each.event == "A43")
        return [each for each in found if not self.is_present(max(each.at_ms, each.issue_order[0]))]

    def _made_during(self, visit: list[Step]) -> Iterator[Movement]:
        """The associations that name no visit, and were made or ended while only this one was open."""
        for each in self._corrected:
            if each.kind in ASSOCIATIONS and each.patient and not (each.patient.visit or each.patient.account):
                open_steps = self._open_at(each.at_ms)
                if open_steps and all(step in visit for step in open_steps):
                    yield each

    def _derive(self, doubts: list[Step]) -> None:
        """Work out the steps, those of them that still stand, and each one's periods."""
        self._steps = steps_of(self._movements) + doubts
        self._steps += [_doubt_until_due(step) for step in self._steps if step.movement.early and not _is_absence(step)]
        ordered, patches = in_effect(self._steps)
        self._periods = _periods_by_step([step for step in ordered if not _is_absence(step)], self.key)
        self._standing = list(self._periods)
        self._discharges = [step for step in self._standing if self._leaves_hospital(step)]
        self._apply_absences([step for step in ordered if _is_absence(step) and not step.cancelled])
        for patch, until_ms in patches:
            self._apply_patch(patch, until_ms)

    def _open_at(self, time_ms: int) -> list[Step]:
        """The steps that keep a visit open then. Those of an inpatient's stay come last."""
        steps = (step for step in self._standing if step.since_ms <= time_ms < step.until_ms and not step.cause)
        return sorted((step for step in steps if step.movement.kind not in _LEAVES), key=_is_stay)

    def _leaves_hospital(self, step: Step) -> bool:
        """Whether it is a discharge that leaves no other stay open, and not just the end of a visit to a clinic."""
        if step.movement.kind != Kind.DISCHARGE or any(map(_is_stay, self._open_at(step.since_ms))):
            return False
        in_our_beds = any(each.bed and same_visit(each.patient, step.patient) for each in self._standing)
        return in_our_beds or not is_outpatient(step.patient)

    def _apply_absences(self, absences: list[Step]) -> None:
        """Mark the times of absence. Each lasts until the next one, the return, or the visit's next movement."""
        for absence, following in pairwise([*absences, None]):
            if absence and absence.movement.kind == Kind.AWAY:
                moves = (step for step in self._standing if step.since_ms > absence.since_ms and not step.cause)
                limits = [step.since_ms for step in moves if ends(step, absence)]
                absence.until_ms = min([following.since_ms if following else FOREVER, *limits])
                for step in self._standing:
                    if same_visit(step.patient, absence.patient):
                        self._leave_unassigned(step, absence.since_ms, absence.until_ms, AWAY)
                self._periods[absence] = within([_period(absence, self.key, absence.since_ms)])

    def _apply_patch(self, patch: Step, until_ms: int) -> None:
        for step, own in self._periods.items():
            if not patch.cause:
                self._periods[step] = patched(own, patch.since_ms, until_ms)
            elif ends(patch, step):
                self._leave_unassigned(step, patch.since_ms, until_ms, patch.cause)
        self._periods[patch] = within([_period(patch, self.key, patch.since_ms)], until_ms=until_ms)

    def _leave_unassigned(self, step: Step, since_ms: int, until_ms: int, cause: str) -> None:
        """Make the step's bed nobody's for a time."""
        own = self._periods[step]
        self._periods[step] = patched(
            own, since_ms, until_ms, [Period(p.since_ms, p.until_ms, cause=cause) for p in own]
        )

    def _claim(self, step: Step) -> Claim:
        stands = step in self._periods
        return Claim(
            step.bed,
            without_patient(step.movement),
            step.since_ms,
            step.until_ms if stands else step.since_ms,
            tuple(self._periods.get(step, ())),
            patch_until_ms=step.patch_until_ms,
            cancelled=not stands,
            returns=step.returns,
        )


def _is_absence(step: Step) -> bool:
    return step.movement.kind in ABSENCES


def _is_stay(step: Step) -> bool:
    """Whether it puts the patient in one of our beds, or in an inpatient's bed elsewhere."""
    return bool(step.bed) or not (is_outpatient(step.patient) or step.movement.kind in (Kind.REGISTER, Kind.OPEN_VISIT))


def _doubt_until_due(step: Step) -> Step:
    """A doubt from the arrival of a message dated in the future until its time, as either clock may be wrong."""
    movement = step.movement
    return Step(movement, step.patient, step.bed, movement.recorded_ms, movement.at_ms, movement.at_ms, cause=EARLY)


def _periods_by_step(ordered: list[Step], key: str) -> dict[Step, list[Period]]:
    """End each step at the next that ends it, and give the periods of those that stand."""
    starts: dict[Step, int] = {}
    ongoing: list[Step] = []
    for step in ordered:
        start_ms = step.since_ms
        for current in [each for each in ongoing if ends(step, each)]:
            current.until_ms = min(current.until_ms, step.since_ms)
            if step.cause:
                current.doubted_by = step
            if not step.cancelled:
                ongoing.remove(current)
                if (current.bed, current.until_ms) == (step.bed, step.undone_ms):  # the stay resumes without a gap
                    start_ms = current.until_ms
        if not step.cancelled:
            starts[step] = start_ms
            ongoing.append(step)
    periods = {step: within([_period(step, key, since_ms)]) for step, since_ms in starts.items()}
    for step, own in periods.items():
        if (doubt := step.doubted_by) and doubt in starts:
            own += within([_period(doubt, key, doubt.since_ms)], step.until_ms)
    return periods


def _period(step: Step, key: str, since_ms: int) -> Period:
    if step.cause:
        return Period(since_ms, step.until_ms, cause=step.cause)
    movement = step.movement
    patient = replace(step.patient.with_key(key), location=movement.location)
    return Period(since_ms, step.until_ms, patient, "", movement.source, movement.user, movement.recorded_ms)
