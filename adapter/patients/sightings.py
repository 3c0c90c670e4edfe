"""Finds the messages that move nobody, and yet show a patient where the history does not have them."""

from collections.abc import Iterator

from msgspec.structs import replace

from adapter.patients.details import has_numbers, is_outpatient, same_visit
from adapter.patients.model import Kind, Movement
from adapter.patients.steps import Step

SEEN_ELSEWHERE = "an ADT message that moves nobody shows this bed's patient in another bed"
ANOTHER_SEEN = "an ADT message shows another patient in this bed"


def doubts(movements: list[Movement], steps: list[Step]) -> Iterator[Step]:
    """A step of doubt for each of the patient's own stays that a message contradicts. `steps` are the uncancelled."""
    for movement in _unexplained(movements, steps):
        time_ms = min(movement.at_ms, movement.recorded_ms)
        stays = _stays_at(steps, movement, time_ms)
        # A message may tell of an old event, and still give the place where the patient is now.
        if movement.bed or _stays_at(steps, movement, max(time_ms, movement.issue_order[0])):
            for stay in stays:
                doubt = replace(movement, kind=Kind.DOUBT, bed="")
                yield Step(doubt, stay.patient, "", time_ms, cause=SEEN_ELSEWHERE)


def challenges(movements: list[Movement], steps: list[Step]) -> Iterator[tuple[Movement, str, int]]:
    """Each message, bed and time at which the patient is shown in a bed that their steps do not put them in."""
    for movement in _unexplained(movements, steps):
        if movement.bed:
            yield movement, movement.bed, min(movement.at_ms, movement.recorded_ms)
    # A departure is often entered after the next patient has come, so it counts only if this one was never there.
    visited = {movement.bed for movement in movements if not movement.shows_place}
    for movement in movements:
        left = movement.bed if movement.kind == Kind.DISCHARGE and movement.shows_place else movement.prior_bed
        if left and left not in visited and not movement.visit_has_ended:
            yield movement, left, min(movement.at_ms, movement.recorded_ms) - 1


def _unexplained(movements: list[Movement], steps: list[Step]) -> Iterator[Movement]:
    """The messages that show the patient in a place that no step accounts for."""
    for movement in movements:
        if not movement.shows_place or movement.kind == Kind.DISCHARGE:
            continue
        times = movement.at_ms, movement.issue_order[0]
        there = (step for step in steps if step.bed and step.bed == movement.bed)
        is_there = any(step.since_ms <= time_ms <= step.until_ms for step in there for time_ms in times)
        if not (is_there or _is_over(movements, steps, movement) or _is_out_of_date(steps, movement)):
            yield movement


def _is_out_of_date(steps: list[Step], movement: Movement) -> bool:
    """Whether a move was entered after the message and dated back before it, so its sender could not know of that."""
    seen = movement.patient
    assert seen
    current = [step for step in steps if step.since_ms <= movement.at_ms < step.until_ms and not step.cause]
    of_visit = [step for step in current if same_visit(step.patient, seen) and step.movement.kind != Kind.OPEN_VISIT]
    return bool(of_visit) and all(step.movement.sending_order > movement.sending_order for step in of_visit)


def _is_over(movements: list[Movement], steps: list[Step], movement: Movement) -> bool:
    """Whether the message is about a finished or cancelled visit. Its updates, as for billing, still name its bed."""
    seen, issued_ms = movement.patient, movement.issue_order[0]
    assert seen
    earlier = (step for step in steps if step.since_ms <= issued_ms and not step.cause)
    if of_visit := [step for step in earlier if same_visit(step.patient, seen)]:
        is_in_a_bed = any(step.bed and step.until_ms > issued_ms for step in of_visit)  # a clinic's discharge came last
        return of_visit[-1].movement.kind == Kind.DISCHARGE and not is_in_a_bed
    cancellations = (it for it in movements if it.kind == Kind.CANCEL_ADMIT and it.issue_order < movement.issue_order)
    return any(it.patient and same_visit(it.patient, seen) for it in cancellations)


def _stays_at(steps: list[Step], movement: Movement, time_ms: int) -> list[Step]:
    """The steps that have the message's visit in one of our beds at that time."""
    seen = movement.patient
    assert seen
    return [
        step
        for step in steps
        if step.bed and (step.since_ms, step.movement.issue_order) < (time_ms, movement.issue_order)
        if time_ms < step.until_ms and same_visit(step.patient, seen)
        if not is_outpatient(seen) or has_numbers(step.patient, seen)
    ]
