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
from adapter.patients.details import OUTPATIENT_CLASSES, has_numbers, person, same_visit, updated
from adapter.patients.model import ABSENCES, ASSOCIATIONS, Kind, Movement
from adapter.patients.steps import Step, ends, steps_of
from adapter.patients.timeline import AWAY, EARLY, Claim, Period, arrange, impersonal, patched, within

_LEAVES = (Kind.DISCHARGE, Kind.CANCEL_ADMIT)


class Itinerary:
    def __init__(self, key: str, movements: Iterable[Movement]) -> None:
        self.key = key
        self._told = corrected(movements, key)
        self._movements = [each for each in self._told if each.kind not in ASSOCIATIONS]
        # A first reading finds the messages that contradict it, and a second takes their doubts in.
        self._read([])
        self._challenges = list(sightings.challenges(self._movements, self._standing))
        if doubts := list(sightings.doubts(self._movements, self._standing)):
            self._read(doubts)

    def claims(self, party: int) -> list[Claim]:
        """`party` is a number that tells this patient's claims from all others."""
        claims = [self._claim(step) for step in self._steps if step.bed]
        for movement, bed, time_ms in self._challenges:
            claims.append(Claim(bed, impersonal(movement), time_ms, time_ms, challenge=sightings.ANOTHER_SEEN))
        associations = [each for each in self._told if each.kind in ASSOCIATIONS]
        # Each of these suggests that the wristband which was scanned for a device bore another person's id.
        unclear = [it for it in self._told if it.kind in (Kind.MOVE_ACCOUNT, Kind.CANCEL_ADMIT) or it.event == "A43"]
        unclear = [it for it in unclear if not self.is_present(max(it.at_ms, it.issue_order[0]))]
        claims += association_claims(associations, self._discharges, unclear, self.key)
        return [replace(claim, owner=self.key, party=party) for claim in claims]

    @cached_property
    def beds(self) -> list[str]:
        return sorted({step.bed for step in self._steps if step.bed})

    @cached_property
    def moved_visits(self) -> list[Movement]:
        """The movements that gave one of this patient's accounts or visits to another patient."""
        return [each for each in self._told if each.kind == Kind.MOVE_ACCOUNT]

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
        for movement in self._told:
            if movement.patient and movement.patient.key == self.key and movement.kind != Kind.DOUBT:
                patient = updated(patient, person(movement.patient))
        return patient.with_key(self.key)

    def movements_of_visit(self, numbers: list[Patient]) -> set[int]:
        """The serials of the movements that belong to the visit or account that has any of these numbers."""
        steps = [step for step in self._steps if any(has_numbers(step.patient, each) for each in numbers)]
        visits = [*numbers, *(step.patient for step in steps)]
        steps += [step for step in self._steps if any(has_numbers(step.patient, visit) for visit in visits)]
        told = [it for it in self._told if it.patient and any(has_numbers(it.patient, visit) for visit in visits)]
        return {movement.serial for movement in [*(step.movement for step in steps), *told, *self._made_during(steps)]}

    def _made_during(self, visit: list[Step]) -> Iterator[Movement]:
        """The associations that name no visit, and were made or ended while only this one was open."""
        for each in self._told:
            if each.kind in ASSOCIATIONS and each.patient and not (each.patient.visit or each.patient.account):
                open_steps = self._open_at(each.at_ms)
                if open_steps and all(step in visit for step in open_steps):
                    yield each

    def _read(self, doubts: list[Step]) -> None:
        self._steps = steps_of(self._movements) + doubts
        self._steps += [_wait_for(step) for step in self._steps if step.movement.early and not _is_absence(step)]
        route, patches = arrange(self._steps)
        self._periods = _walk([step for step in route if not _is_absence(step)], self.key)
        self._standing = list(self._periods)
        self._discharges = [step for step in self._standing if self._leaves_hospital(step)]
        self._apply_absences([step for step in route if _is_absence(step) and not step.cancelled])
        for patch, until_ms in patches:
            self._apply_patch(patch, until_ms)

    def _open_at(self, time_ms: int) -> list[Step]:
        """The steps that keep a visit open then. Those of an inpatient's stay come last."""
        steps = (step for step in self._standing if step.since_ms <= time_ms < step.until_ms and not step.cause)
        return sorted((step for step in steps if step.movement.kind not in _LEAVES), key=_is_stay)

    def _leaves_hospital(self, step: Step) -> bool:
        """A discharge does, unless another stay goes on, or it ends an outpatient visit that was never in our beds."""
        if step.movement.kind != Kind.DISCHARGE or any(map(_is_stay, self._open_at(step.since_ms))):
            return False
        in_our_beds = any(each.bed and same_visit(each.patient, step.patient) for each in self._standing)
        return in_our_beds or step.patient.patient_class not in OUTPATIENT_CLASSES

    def _apply_absences(self, absences: list[Step]) -> None:
        """An absence lasts until the next one, the return, or the visit's next movement."""
        for absence, following in pairwise([*absences, None]):
            if absence and absence.movement.kind == Kind.AWAY:
                moves = (step for step in self._standing if step.since_ms > absence.since_ms and not step.cause)
                limits = [step.since_ms for step in moves if ends(step, absence)]
                absence.until_ms = min([following.since_ms if following else FOREVER, *limits])
                for step in self._standing:
                    if same_visit(step.patient, absence.patient):
                        self._replace(step, absence.since_ms, absence.until_ms, AWAY)
                self._periods[absence] = within([_period(absence, self.key, absence.since_ms)])

    def _apply_patch(self, patch: Step, until_ms: int) -> None:
        for step, own in self._periods.items():
            if not patch.cause:
                self._periods[step] = patched(own, patch.since_ms, until_ms)
            elif ends(patch, step):
                self._replace(step, patch.since_ms, until_ms, patch.cause)
        self._periods[patch] = within([_period(patch, self.key, patch.since_ms)], until_ms=until_ms)

    def _replace(self, step: Step, since_ms: int, until_ms: int, cause: str) -> None:
        """Make the step's bed nobody's for a time."""
        own = self._periods[step]
        self._periods[step] = patched(
            own, since_ms, until_ms, [Period(p.since_ms, p.until_ms, cause=cause) for p in own]
        )

    def _claim(self, step: Step) -> Claim:
        stands = step in self._periods
        return Claim(
            step.bed,
            impersonal(step.movement),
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
    """Whether it puts the patient in a bed, ours or not, and is more than the opening of a visit."""
    is_outpatient = step.patient.patient_class in OUTPATIENT_CLASSES
    return bool(step.bed) or not (is_outpatient or step.movement.kind in (Kind.REGISTER, Kind.OPEN_VISIT))


def _wait_for(step: Step) -> Step:
    """Either clock may be the wrong one, so between the two times nobody is known to be anywhere."""
    movement = step.movement
    return Step(movement, step.patient, step.bed, movement.recorded_ms, movement.at_ms, movement.at_ms, cause=EARLY)


def _walk(route: list[Step], key: str) -> dict[Step, list[Period]]:
    """End each step at the next that ends it, and give the periods of those that stand."""
    starts: dict[Step, int] = {}
    ongoing: list[Step] = []
    for step in route:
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
