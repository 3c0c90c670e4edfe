"""Turns one patient's movements into steps, applying cancellations, merges and updates of their details."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients.details import NO_VISIT, has_numbers, is_outpatient, person, renumbered, same_visit, updated
from adapter.patients.model import ABSENCES, ADT, CLOCK_TOLERANCE_MS, Kind, Movement

MERGED_ACROSS_BEDS = "ADT merged two patients who were in different beds"
MOVED_AFTER_DISCHARGE = "an ADT transfer puts a patient in this bed whose visit has ended"

_UNDOES = {Kind.CANCEL_TRANSFER: Kind.TRANSFER, Kind.CANCEL_DISCHARGE: Kind.DISCHARGE}
_TAKES_NO_BED = (Kind.OPEN_VISIT, Kind.DISCHARGE, Kind.CANCEL_ADMIT, Kind.DOUBT, Kind.MERGE, Kind.MOVE_ACCOUNT)
_ENDS_EVERY_VISIT = (Kind.ADMIT, Kind.ASSIGN, Kind.MERGE)
_LEAVE_THE_BED_AS_IT_IS = (*ABSENCES, Kind.OPEN_VISIT)


@dataclass(eq=False)
class Step:
    """From `since_ms` the patient is in `bed`, or in none of ours."""

    movement: Movement
    patient: Patient
    bed: str
    since_ms: int
    until_ms: int = FOREVER
    patch_until_ms: int | None = None
    cancelled: bool = False
    undone_ms: int | None = None
    """For a return, the time of the departure that it cancels."""
    cause: str = ""
    """If set, it is not known where the patient is, and this is why."""
    doubted_by: "Step | None" = None
    """The later step with a `cause` that ended this one, and so puts its bed in doubt."""
    is_registered: bool = False
    """The feed has shown its visit begin, away from our beds."""

    @property
    def returns(self) -> bool:
        return self.movement.kind in _UNDOES


def ends(step: Step, current: Step) -> bool:
    """Whether a step ends an earlier one. A patient's visits can run side by side."""
    movement = step.movement
    if step.cancelled and movement.issue_order < current.movement.issue_order:
        return False
    if movement.kind == Kind.OPEN_VISIT:
        return current.movement.kind == Kind.DISCHARGE
    if movement.kind in _ENDS_EVERY_VISIT or movement.all_visits:
        return True
    if current.bed and current.bed in (step.bed, movement.prior_bed):
        return True
    return same_visit(step.patient, current.patient) and not _is_visit_to_a_clinic(step, current)


def _is_visit_to_a_clinic(step: Step, stay: Step) -> bool:
    """Whether the step is an outpatient's, away from our beds, and nothing ties it to this stay.

    A stay from a census or an operator has no class, and might be that outpatient's visit unless we saw that begin.
    """
    is_elsewhere = is_outpatient(step.patient) and not (step.movement.bed or step.cause)
    is_another = not is_outpatient(stay.patient) and bool(stay.patient.patient_class or step.is_registered)
    return is_elsewhere and is_another and not has_numbers(stay.patient, step.patient)


def steps_of(movements: Iterable[Movement]) -> list[Step]:
    """The patient's steps. The movements must be corrected already, and in the order of issue."""
    steps: list[Step] = []
    for movement in movements:
        assert movement.patient
        uncancelled = sorted((step for step in steps if not step.cancelled), key=lambda step: step.since_ms)
        moves = [step for step in uncancelled if step.movement.kind not in _LEAVE_THE_BED_AS_IT_IS]
        match movement.kind:
            case Kind.SIGHTING:
                pass
            case Kind.UPDATE:
                _update(uncancelled, movement.patient, movement.bed if movement.shows_place else "")
            case Kind.RENUMBER:
                _renumber(uncancelled, movement)
            case Kind.MERGE:
                steps += _merge(uncancelled, _step(movement, movement.patient, []), movement.patient)
            case Kind.CANCEL_ADMIT:
                steps += _cancel_admission(steps, _step(movement, movement.patient, []))
            case Kind.CANCEL_TRANSFER | Kind.CANCEL_DISCHARGE:
                steps += _cancel_departure(moves, _step(movement, movement.patient, moves))
            case Kind.TRANSFER if _is_about_a_finished_visit(moves, movement, movement.patient):
                if not movement.all_visits:  # a change of class is often made afterwards, for billing
                    steps.append(_step(replace(movement, cause=MOVED_AFTER_DISCHARGE), movement.patient, []))
            case _:
                steps.append(_step(movement, movement.patient, moves))
                steps[-1].is_registered = any(_registers(step, movement.patient) for step in (*uncancelled, steps[-1]))
                _supersede(moves, steps[-1])
    return steps


def _registers(step: Step, visit: Patient) -> bool:
    """Whether the step begins that visit, away from our beds."""
    return step.movement.kind in (Kind.REGISTER, Kind.OPEN_VISIT) and not step.bed and same_visit(step.patient, visit)


def _step(movement: Movement, sent: Patient, uncancelled: list[Step]) -> Step:
    """Make a movement's step. Details that it does not give carry over from the last, except into a new visit."""
    known = Patient(sent.id)
    before = [step for step in uncancelled if step.since_ms <= movement.at_ms]
    if movement.kind == Kind.CANCEL_DISCHARGE:
        before = [step for step in before if step.movement.kind != Kind.DISCHARGE]
    if before and movement.kind not in (Kind.ADMIT, Kind.REGISTER, *_TAKES_NO_BED):
        of_visit = [step for step in before if same_visit(step.patient, sent)]
        if movement.kind == Kind.ASSIGN:  # a stay by hand does not continue a visit to a clinic
            of_visit = [step for step in of_visit if step.bed or not is_outpatient(step.patient)]
        ongoing = of_visit and of_visit[-1].movement.kind != Kind.DISCHARGE
        known = of_visit[-1].patient if ongoing else person(before[-1].patient)
    bed = "" if movement.kind in _TAKES_NO_BED else movement.bed
    step = Step(movement, updated(known, sent), bed, movement.at_ms, movement.until_ms, cause=movement.cause)
    if movement.until_ms <= movement.recorded_ms:
        step.patch_until_ms = movement.until_ms
    return step


def _is_about_a_finished_visit(moves: list[Step], transfer: Movement, patient: Patient) -> bool:
    """Whether a transfer or a change of class was entered for a visit that had ended.

    PV1-45 shows that, unless the history has the visit open. So does a change of class in the bed that was left.
    """
    visit = [step for step in moves if step.since_ms <= transfer.at_ms and not step.cause]
    visit = [step for step in visit if same_visit(step.patient, patient)]
    if not visit:
        return transfer.visit_has_ended
    if visit[-1].movement.kind != Kind.DISCHARGE:
        return False
    last_beds = {step.movement.bed for step in visit[-2:]} - {""}
    return transfer.visit_has_ended or (transfer.all_visits and transfer.bed in last_beds)


def _update(uncancelled: list[Step], sent: Patient, bed: str) -> None:
    """Give the new details to the steps of the message's visit, and the person's alone to other open visits.

    `bed` is where the message has the patient now. The bed of a finished or planned visit does not count.
    """
    if sent.patient_class == NO_VISIT:
        sent = person(sent)
    for step in uncancelled:
        # A stay must not pick up the numbers of some other visit: its own discharge would no longer match.
        names_no_other = not sent.visit and sent.account in ("", step.patient.account)
        is_in_that_bed = bed and bed == step.bed and not (step.patient.visit and sent.visit)
        fits_class = not sent.patient_class or is_outpatient(sent) == is_outpatient(step.patient)
        if (names_no_other and fits_class) or is_in_that_bed or has_numbers(step.patient, sent):
            step.patient = updated(step.patient, sent)
        elif not any(ends(later, step) for later in uncancelled[uncancelled.index(step) + 1 :]):
            step.patient = updated(step.patient, person(sent))


def _renumber(uncancelled: list[Step], movement: Movement) -> None:
    for step in uncancelled:
        if movement.patient and movement.prior and has_numbers(step.patient, movement.prior):
            step.patient = renumbered(step.patient, movement.patient)


def _in_beds(steps: list[Step], time_ms: int) -> list[Step]:
    """The steps that keep the patient in a bed from that time on."""
    moves = [step for step in steps if step.movement.kind not in _LEAVE_THE_BED_AS_IT_IS]
    last = (step for index, step in enumerate(moves) if not any(ends(later, step) for later in moves[index + 1 :]))
    return [step for step in last if step.bed and step.until_ms > time_ms]


def _merge(uncancelled: list[Step], merge: Step, survivor: Patient) -> list[Step]:
    """Give the retired id's steps the survivor's details. Gives a step of doubt if the two were in different beds."""
    retired = [step for step in uncancelled if step.patient.key == merge.movement.retired_id]
    others = [step for step in uncancelled if step not in retired]
    for step in retired:
        step.patient = updated(replace(step.patient, authority="", other_ids=()), person(survivor))
    latest = _in_beds(retired, merge.since_ms)[-1:] + _in_beds(others, merge.since_ms)[-1:]
    if len({step.bed for step in latest}) < 2:
        return []
    merge.since_ms = max(step.since_ms for step in (merge, *latest))
    merge.cause = MERGED_ACROSS_BEDS
    for step in latest:
        step.doubted_by = merge
    return [merge]


def _steps_from_feed(steps: list[Step], patient: Patient) -> list[Step]:
    """The steps that the feed has reported for this visit, which are all that a cancellation can undo."""
    from_feed = (step for step in steps if step.movement.source == ADT and not step.cause)
    return [step for step in from_feed if same_visit(step.patient, patient)]


def _cancel_admission(steps: list[Step], cancellation: Step) -> list[Step]:
    """Undo the last admission and all that followed it."""
    visit = _steps_from_feed(steps, cancellation.patient)
    admitted_ms = -FOREVER
    for step in reversed(visit):
        if step.since_ms < admitted_ms or (step.movement.kind == Kind.DISCHARGE and step is not visit[-1]):
            break
        step.cancelled = True
        if step.movement.kind in (Kind.ADMIT, Kind.REGISTER):
            admitted_ms = step.since_ms
    cancellation.cancelled = True  # So it ends an operator's assignment, but no admission entered anew.
    return [cancellation]


def _cancel_departure(uncancelled: list[Step], back: Step) -> list[Step]:
    """Undo the last transfer or discharge, and send the patient back."""
    visit = _steps_from_feed(uncancelled, back.patient)
    undoes = _UNDOES[back.movement.kind]
    if visit and back.bed and visit[-1].bed == back.bed:
        return []
    if visit and undoes == Kind.TRANSFER and visit[-1].movement.kind == Kind.DISCHARGE:
        return []
    moves = [step for step in visit if not step.returns]
    if moves and (last := moves[-1]).movement.kind == undoes:
        for step in visit[visit.index(last) :]:
            step.cancelled = True
        for step in moves:
            step.cancelled |= (step.movement.kind, step.bed, step.since_ms) == (undoes, last.bed, last.since_ms)
        back.undone_ms = last.since_ms
        if back.since_ms <= last.since_ms:  # EVN-6 of a cancellation may be the time of what it cancels.
            back.since_ms = back.movement.issue_order[0]
    return [back]


def _supersede(uncancelled: list[Step], new: Step) -> None:
    """Let a new step cancel an earlier message's arrival that was not yet due, or a return that it is dated before."""
    if new.movement.source != ADT or new.cause or new.movement.kind in _LEAVE_THE_BED_AS_IT_IS:
        return
    for step in _steps_from_feed(uncancelled, new.patient):
        if step.undone_ms is not None and new.since_ms < step.since_ms:
            step.cancelled = new.since_ms <= step.undone_ms and _is_after_all_before(uncancelled, step, new)
            if new.since_ms > step.undone_ms:
                step.since_ms = new.since_ms
        elif step.bed and step.since_ms > max(new.since_ms, new.movement.issue_order[0]) + CLOCK_TOLERANCE_MS:
            step.cancelled = True


def _is_after_all_before(uncancelled: list[Step], back: Step, new: Step) -> bool:
    """Whether the new step begins after all the steps that come before the return."""
    return all(step.since_ms <= new.since_ms for step in uncancelled[: uncancelled.index(back)])
