"""Applies the messages that correct a patient's earlier movements or numbers, before those are read as steps."""

from collections.abc import Iterable

from msgspec.structs import replace

from adapter.patients.details import has_numbers, renumbered, same_visit
from adapter.patients.model import ABSENCES, Kind, Movement

CANCEL, HISTORIC = "cancel", "historic"
_CORRECTABLE = (Kind.ADMIT, Kind.REGISTER, Kind.TRANSFER, Kind.DISCHARGE, *ABSENCES)
_KIND_OF_EVENT = {"A01": Kind.ADMIT, "A04": Kind.REGISTER, "A03": Kind.DISCHARGE, "A21": Kind.AWAY, "A22": Kind.BACK}


def corrected(movements: Iterable[Movement], key: str) -> list[Movement]:
    """The movements of the patient with this key, in the order of issue and as the hospital now means them."""
    result: list[Movement] = []
    renumberings: list[Movement] = []
    for movement in sorted(movements, key=lambda movement: movement.issue_order):
        if movement.kind == Kind.RENUMBER:
            renumberings = [each for each in renumberings if not _concerns(each, movement)] + [movement]
        else:
            movement = _under_current_numbers(movement, renumberings)
        if movement.kind == Kind.CORRECT:
            _correct(result, movement)
        elif movement.kind == Kind.CANCEL_ABSENCE:
            _cancel_absence(result, movement)
        else:
            result.append(movement)
    return [each for each in result if not (each.kind == Kind.MOVE_ACCOUNT and _is_void(each, result, key))]


def _is_void(move: Movement, movements: list[Movement], key: str) -> bool:
    """Whether a move of an account leaves it with this patient: it went to another of their ids, or has come back."""
    assert move.patient and move.successor
    received_later = (each.patient for each in movements if each.moved_by and each.moved_by > move.issue_order)
    has_come_back = any(patient and has_numbers(patient, move.successor) for patient in received_later)
    return has_come_back or move.successor.key in (key, *(each.retired_id for each in movements))


def _concerns(renumbering: Movement, movement: Movement) -> bool:
    return bool(movement.patient and renumbering.prior and has_numbers(movement.patient, renumbering.prior))


def _under_current_numbers(movement: Movement, renumberings: list[Movement]) -> Movement:
    """The movement with any visit or account number that has been given up replaced by the new one."""
    for renumbering in renumberings:
        if movement.patient and renumbering.patient and _concerns(renumbering, movement):
            movement = replace(movement, patient=renumbered(movement.patient, renumbering.patient))
    return movement


def _of_its_visit(earlier: list[Movement], movement: Movement) -> list[Movement]:
    return [
        each
        for each in earlier
        if each.kind in _CORRECTABLE
        and each.patient
        and movement.patient
        and same_visit(each.patient, movement.patient)
    ]


def _cancel_absence(earlier: list[Movement], cancellation: Movement) -> None:
    if cancelled := [each for each in _of_its_visit(earlier, cancellation) if each.event == cancellation.event]:
        earlier.remove(cancelled[-1])


def _correct(earlier: list[Movement], correction: Movement) -> None:
    """Replace the movement that a Z99 corrects. If that cannot be found, the Z99 only shows where the patient was."""
    of_visit = _of_its_visit(earlier, correction)
    kind = _KIND_OF_EVENT.get(correction.event, Kind.TRANSFER)
    found = [each for each in earlier if each.reference == correction.reference]
    if not found and correction.status != HISTORIC:  # the current movement may have come without an id
        found = [each for each in of_visit[-1:] if not each.reference and (each.kind == kind or not correction.event)]
    if found and correction.status == CANCEL:
        earlier.remove(found[-1])
    elif found:
        target = found[-1]
        fixed = replace(target, at_ms=correction.at_ms, issued_ms=target.issue_order[0], early=False)
        if correction.shows_place and target.kind not in ABSENCES:
            fixed = replace(fixed, bed=correction.bed, facility=correction.facility, location=correction.location)
            fixed = replace(fixed, sent_ms=correction.sent_ms)  # so updates that repeated the wrong bed are out of date
        earlier[earlier.index(target)] = fixed
    elif not of_visit and not correction.status and kind not in ABSENCES:  # the wrong bed was none of ours
        earlier.append(replace(correction, kind=kind, shows_place=False))
    elif correction.status != CANCEL:
        earlier.append(replace(correction, kind=Kind.SIGHTING, issued_ms=correction.at_ms))
