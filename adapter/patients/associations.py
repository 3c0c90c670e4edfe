"""The devices that one patient was attached to, as claims on those devices."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from adapter.core.times import FOREVER
from adapter.patients.details import same_visit
from adapter.patients.model import OPERATOR, Kind, Movement
from adapter.patients.steps import Step
from adapter.patients.timeline import EARLY, Claim, Period, impersonal, patched, within

UNVALIDATED, FINAL, CORRECTED, DELETED, WRONG = "R", "F", "C", "D", "W"
ANOTHER_DETACHED = "a PCIM message takes this device off another patient"
VISIT_UNCLEAR = "the ADT feed moved an account or visit away from this device's patient, and it may be the present one"


def association_claims(
    movements: Sequence[Movement], discharges: Sequence[Step], moved_visits: Sequence[Movement], key: str
) -> Iterator[Claim]:
    """An association lasts until the device is taken off, or the patient is discharged.

    It is in doubt from the time of any of `moved_visits` that may have been the visit it was made for.
    """
    told = [each for each in movements if each.bed and each.status not in (UNVALIDATED, DELETED, WRONG)]
    starts = [each for each in told if each.kind != Kind.DISASSOCIATE]
    stops = [each for each in told if each.kind == Kind.DISASSOCIATE and not each.withdrawn]
    for start in starts:
        assert start.patient
        device, since_ms, plain = start.bed, start.at_ms, impersonal(start)
        if start.withdrawn:
            yield Claim(device, plain, since_ms, since_ms, cancelled=True)
            continue
        ends = [stop.at_ms for stop in stops if stop.bed == device and _order(stop) > _order(start)]
        ends += [it.since_ms for it in discharges if it.since_ms > since_ms and same_visit(it.patient, start.patient)]
        until_ms = min([start.until_ms, *ends])
        period = Period(
            since_ms, until_ms, start.patient.with_key(key), "", start.source, start.user, start.recorded_ms
        )
        periods = within([period])
        for move in moved_visits:
            if start.issue_order < move.issue_order and move.patient and same_visit(move.patient, start.patient):
                periods = patched(periods, move.at_ms, FOREVER, [Period(since_ms, until_ms, cause=VISIT_UNCLEAR)])
        is_patch = start.source == OPERATOR and start.until_ms <= start.recorded_ms
        yield Claim(
            device,
            plain,
            since_ms,
            until_ms,
            tuple(periods),
            patch_until_ms=start.until_ms if is_patch else None,
        )
        if start.early:
            wait = Period(start.recorded_ms, since_ms, cause=EARLY)
            yield Claim(device, plain, start.recorded_ms, since_ms, (wait,), patch_until_ms=since_ms)
    for stop in stops:
        if all(start.bed != stop.bed for start in starts):
            yield Claim(stop.bed, impersonal(stop), stop.at_ms - 1, stop.at_ms - 1, challenge=ANOTHER_DETACHED)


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
