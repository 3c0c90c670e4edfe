"""The devices that one patient was attached to, as claims on those devices."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from adapter.core.times import FOREVER
from adapter.patients.details import same_visit
from adapter.patients.model import OPERATOR, Kind, Movement
from adapter.patients.steps import Step
from adapter.patients.timeline import EARLY, Claim, Period, patched, without_patient

UNVALIDATED, FINAL, CORRECTED, DELETED, WRONG = "R", "F", "C", "D", "W"
ANOTHER_DETACHED = "a PCIM message takes this device off another patient"
ANOTHER_UNVALIDATED = "a PCIM message that is not yet validated puts this device on another patient"
VISIT_UNCLEAR = "the ADT feed cancelled the visit of this device's patient, or moved it or their id to someone else"


def association_claims(
    movements: Sequence[Movement], discharges: Sequence[Step], lost_visits: Sequence[Movement], key: str
) -> Iterator[Claim]:
    """An association lasts until the device is taken off, or the patient is discharged.

    `lost_visits` are the movements that took a visit away from the patient. They put its associations in doubt.
    """
    reports = [each for each in movements if each.bed and each.status not in (DELETED, WRONG)]
    valid = [each for each in reports if each.status != UNVALIDATED]
    starts = [each for each in valid if each.kind != Kind.DISASSOCIATE]
    stops = [each for each in valid if each.kind == Kind.DISASSOCIATE and not each.withdrawn]
    for start in starts:
        visit = start.patient
        assert visit
        ends = [stop.at_ms for stop in stops if stop.bed == start.bed and _order(stop) > _order(start)]
        ends += [it.since_ms for it in discharges if it.since_ms > start.at_ms and same_visit(it.patient, visit)]
        doubts = [it.at_ms for it in lost_visits if it.patient and start.precedes(it) and same_visit(it.patient, visit)]
        yield from _claims(start, key, min([start.until_ms, *ends]), min(doubts, default=FOREVER))
    for stop in stops:
        if all(start.bed != stop.bed for start in starts):
            yield Claim(stop.bed, without_patient(stop), stop.at_ms - 1, stop.at_ms - 1, challenge=ANOTHER_DETACHED)
    for each in reports:
        if each.status == UNVALIDATED and each.kind == Kind.ASSOCIATE and not each.withdrawn:
            yield Claim(each.bed, without_patient(each), each.at_ms, each.at_ms, challenge=ANOTHER_UNVALIDATED)


def _claims(start: Movement, key: str, until_ms: int, doubted_ms: int) -> Iterator[Claim]:
    """The claims of one association, which is in doubt from `doubted_ms` on."""
    assert start.patient
    device, since_ms, plain = start.bed, start.at_ms, without_patient(start)
    if start.withdrawn:
        yield Claim(device, plain, since_ms, since_ms, cancelled=True)
        return
    stay = Period(since_ms, until_ms, start.patient.with_key(key), "", start.source, start.user, start.recorded_ms)
    periods = patched([stay], doubted_ms, FOREVER, [Period(since_ms, until_ms, cause=VISIT_UNCLEAR)])
    is_patch = start.source == OPERATOR and start.until_ms <= start.recorded_ms
    yield Claim(device, plain, since_ms, until_ms, tuple(periods), patch_until_ms=start.until_ms if is_patch else None)
    if start.early:
        wait = Period(start.recorded_ms, since_ms, cause=EARLY)
        yield Claim(device, plain, start.recorded_ms, since_ms, (wait,), patch_until_ms=since_ms)


def reconciled(reports: Sequence[Movement]) -> list[Movement]:
    """The PCIM reports on one association, with those withdrawn that a later one corrects or deletes."""
    result: list[Movement] = []
    for report in sorted(reports, key=lambda report: report.issue_order):
        earlier = [each for each in result if each.kind == report.kind]
        if report.time_is_assumed and earlier:
            report = replace(report, at_ms=earlier[-1].at_ms)
        if report.status in (CORRECTED, DELETED, WRONG):
            result = [replace(each, withdrawn=True) if each in earlier else each for each in result]
        result.append(report)
    return result


def _order(movement: Movement) -> tuple[int, tuple[int, int]]:
    return movement.at_ms, movement.issue_order
