"""Where one patient was by their own movements, as claims on beds that never overlap."""

from collections.abc import Iterable

from msgspec.structs import replace

from adapter.patients.model import Kind, Movement
from adapter.patients.steps import Step, same_visit, steps_of
from adapter.patients.timeline import EARLY, Claim, Period, arrange, impersonal, patched, within


def claims_of(patient_id: str, party: int, movements: Iterable[Movement]) -> list[Claim]:
    steps = steps_of(movements)
    steps += [_wait_for(step) for step in steps if step.movement.early]
    route, patches = arrange(steps)
    periods = _walk(route, patient_id)
    for patch, until_ms in patches:
        for step, own in periods.items():
            if not patch.cause:
                periods[step] = patched(own, patch.since_ms, until_ms)
            elif _ends(patch, step):
                doubts = [Period(period.since_ms, period.until_ms, cause=patch.cause) for period in own]
                periods[step] = patched(own, patch.since_ms, until_ms, doubts)
        periods[patch] = within([_period(patch, patient_id, patch.since_ms)], until_ms=until_ms)
    return [
        Claim(
            step.bed,
            impersonal(step.movement),
            step.since_ms,
            step.until_ms if step in periods else step.since_ms,
            tuple(periods.get(step, ())),
            patient_id,
            party,
            step.patch_until_ms,
            cancelled=step not in periods,
            returns=step.returns,
        )
        for step in steps
        if step.bed
    ]


def _wait_for(step: Step) -> Step:
    """Either clock may be the wrong one, so between the two times nobody is known to be anywhere."""
    movement = step.movement
    return Step(movement, step.patient, step.bed, movement.recorded_ms, movement.at_ms, movement.at_ms, cause=EARLY)


def _walk(route: list[Step], patient_id: str) -> dict[Step, list[Period]]:
    """End each step at the next, and give the periods of those that stand."""
    starts: dict[Step, int] = {}
    current: Step | None = None
    for step in route:
        if current and not _ends(step, current):
            continue
        if current:
            current.until_ms = min(current.until_ms, step.since_ms)
            if step.cause:
                current.doubted_by = step
        if not step.cancelled:
            resumes = current and (current.bed, current.until_ms) == (step.bed, step.undone_ms)
            starts[step] = current.until_ms if current and resumes else step.since_ms
            current = step
    periods = {step: within([_period(step, patient_id, since_ms)]) for step, since_ms in starts.items()}
    for step, own in periods.items():
        if (doubt := step.doubted_by) and doubt in starts:
            own += within([_period(doubt, patient_id, doubt.since_ms)], step.until_ms)
    return periods


def _ends(step: Step, current: Step) -> bool:
    if step.cancelled and step.movement.issue_order < current.movement.issue_order:
        return False
    concerns_one_visit = step.returns or step.movement.kind in (Kind.DISCHARGE, Kind.CANCEL_ADMIT)
    return bool(step.bed) or not concerns_one_visit or same_visit(step.patient, current.patient)


def _period(step: Step, patient_id: str, since_ms: int) -> Period:
    if step.cause:
        return Period(since_ms, step.until_ms, cause=step.cause)
    patient, movement = replace(step.patient, id=patient_id), step.movement
    return Period(since_ms, step.until_ms, patient, "", movement.source, movement.user, movement.recorded_ms)
