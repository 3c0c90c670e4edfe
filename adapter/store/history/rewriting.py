"""Changes stored movements when a correction reaches from one patient to another: moved accounts, and PCIM reports.

Corrections within one patient's movements need no rewriting; `adapter.patients.corrections` applies them on reading.
"""

from sqlite3 import Connection

from msgspec.structs import replace

from adapter.patients.associations import CORRECTED, DELETED, FINAL, WRONG, reconciled
from adapter.patients.details import person, renumbered
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import Kind, Movement
from adapter.store.history import tables
from adapter.store.history.identities import owner_of, survivor


def move_accounts(db: Connection, owner: str) -> set[str]:
    """Hand the movements of each account that has moved to its true patient, also those that came late.

    Gives the patients who received any.
    """
    receivers: set[str] = set()
    movements = tables.movements_of(db, owner)
    for move in sorted((it for it in movements if it.kind == Kind.MOVE_ACCOUNT), key=lambda it: it.issue_order):
        assert move.patient and move.successor
        receiver = survivor(db, move.successor.key)
        earlier = [it for it in movements if it.precedes(move)]
        moved = [
            it.patient for it in tables.movements_of(db, receiver) if it.patient and it.moved_by == move.issue_order
        ]
        serials = Itinerary(owner, earlier).movements_of_visit([move.patient, *moved]) if receiver != owner else set()
        for each in earlier:
            if each.serial in serials and each.patient and each.kind not in (Kind.MERGE, Kind.MOVE_ACCOUNT):
                own = {name: getattr(each.patient, name) for name in ("visit", "account", "patient_class")}
                patient = renumbered(replace(person(move.successor), **own), move.successor)
                named = each.moved_from or each.patient.id
                tables.rewrite(
                    db, replace(each, patient=patient, moved_from=named, moved_by=move.issue_order), receiver
                )
                movements.remove(each)
                receivers.add(receiver)
    return receivers | {further for receiver in receivers for further in move_accounts(db, receiver)}


def reconcile_reports(db: Connection, report: Movement) -> set[str]:
    """Bring the PCIM reports on one association into agreement. Gives the patients whose reports changed."""
    reports = tables.movements_where(db, "association = ? AND association != ''", report.reference) or [report]
    if len(reports) == 1 and (report.status in (CORRECTED, DELETED, WRONG) or report.time_is_assumed):
        # It does not say which report it follows, so that is the last of its kind on this patient and device.
        own = tables.movements_of(db, owner_of(db, report))
        reports = sorted(
            (it for it in own if (it.kind, it.bed) == (report.kind, report.bed)), key=lambda it: it.issue_order
        )[-2:]
    # After a reconnection, a manager reports each association again, perhaps under a new number.
    reports += {repeat for each in reports for repeat in _repeats_of(db, each)} - set(reports)
    changed = [each for each in reconciled(reports) if each not in reports]
    for each in changed:
        tables.rewrite(db, each, owner_of(db, each))
    return {owner_of(db, each) for each in changed}


def _repeats_of(db: Connection, report: Movement) -> list[Movement]:
    own, same = tables.movements_of(db, owner_of(db, report)), (report.kind, report.bed, report.at_ms)
    return [it for it in own if it.status == FINAL and (it.kind, it.bed, it.at_ms) == same]
