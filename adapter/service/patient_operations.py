"""What the `patient` commands and the ADT feed ask of the store. `bed` may be the subject of a device throughout."""

from sqlite3 import Connection
from typing import Any

from msgspec import Struct, convert

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.core.times import FOREVER, to_iso
from adapter.patients.census import CensusRow
from adapter.patients.details import updated
from adapter.patients.model import Movement, Stay
from adapter.patients.subjects import device_of, in_words, is_bed
from adapter.store import audit, binding, history, named_patients, spo2_scales, summary
from adapter.store.history.tables import purged_until


class Moved(Struct):
    """What the pipeline must know after a change of the history."""

    stays: dict[str, list[Stay]]
    """The recent stays of each bed and device that changed."""
    since_ms: dict[str, int]
    """For each of them, the time from which `stays` is complete."""
    survivors: dict[str, str] | None = None
    """By retired key, the patient that a merge has kept; None if that has not changed."""
    spo2_scales: dict[str, int] | None = None
    """By patient; None if no patient's key has changed."""


def move(db: Connection, *movements: Movement) -> Moved:
    changes = [binding.apply_movement(db, movement) for movement in movements]
    since_ms: dict[str, int] = {}
    for subject, time_ms in (item for each in changes for item in each.subjects.items()):
        since_ms[subject] = min(time_ms, since_ms.get(subject, FOREVER))
    stays = {subject: history.stays(db, subject, time_ms) for subject, time_ms in since_ms.items()}
    is_merge = any(part.retired_id for movement in movements for part in (movement, *movement.along))
    if is_merge or any(each.reused_ids for each in changes):
        return Moved(stays, since_ms, history.survivors(db), spo2_scales.load(db))
    return Moved(stays, since_ms)


def assign(
    db: Connection, bed: str, patient_id: str, since_ms: int, until_ms: int | None, user: str, now_ms: int, **kind: Any
) -> Moved:
    """Put a patient in a bed, or on a device. `kind` may give `id_type` and `authority`, for one unknown to ADT."""
    _require_history(db, bed, until_ms or FOREVER)
    _require_one_wristband(db, bed, since_ms, until_ms or FOREVER)
    patient = named_patients.with_known_details(db, Patient(patient_id, **kind), since_ms, until_ms)
    period = f"from {to_iso(since_ms)}" + (f" to {to_iso(until_ms)}" if until_ms else "")
    audit.record(db, user, "assign" if is_bed(bed) else "attach", period, bed=in_words(bed), patient_id=patient_id)
    return move(db, Movement.assign(bed, patient, since_ms, user=user, recorded_ms=now_ms, until_ms=until_ms))


def release(db: Connection, bed: str, at_ms: int, user: str, now_ms: int) -> Moved:
    audit.record(db, user, "release" if is_bed(bed) else "detach", f"from {to_iso(at_ms)}", bed=in_words(bed))
    return move(db, Movement.release(bed, at_ms, user=user, recorded_ms=now_ms))


def import_census(db: Connection, rows: list[Any], user: str, now_ms: int) -> Moved:
    """Apply the rows of a census together: all, or none."""
    movements = []
    for bed, typed, since_ms in convert(rows, list[CensusRow]):
        at_ms = now_ms if since_ms is None else since_ms
        audit.record(db, user, "import", f"from {to_iso(at_ms)}", bed=bed, patient_id=typed.id if typed else "")
        if typed:
            known = named_patients.with_known_details(db, typed, at_ms, None)
            patient = updated(known, typed.with_key(known.key))
            movements.append(Movement.assign(bed, patient, at_ms, user=user, recorded_ms=now_ms))
        else:
            movements.append(Movement.release(bed, at_ms, user=user, recorded_ms=now_ms))
    return move(db, *movements)


def spo2_scale(
    db: Connection, subject: str | None, patient_id: str | None, scale: int | None, user: str, now_ms: int
) -> dict[str, Any]:
    """Give the SpO2 scale of a patient, named by id or by their bed or device, after setting it if `scale` is given."""
    stay = history.stay_at(db, subject, now_ms) if subject else None
    if subject and not stay:
        raise UsageError(f"{in_words(subject)} has no patient, and the scale is kept with the patient")
    key = history.survivor(db, stay.patient.key if stay else patient_id or "")
    shown_id = stay.patient.id if stay else key
    if scale:
        audit.record(db, user, "spo2-scale", f"scale {scale}", bed=in_words(subject or ""), patient_id=shown_id)
        spo2_scales.save(db, key, scale)
    scales = {history.survivor(db, each): chosen for each, chosen in spo2_scales.load(db).items()}
    return {"patient": shown_id, "scale": scales.get(key, 1), "is_known": history.knows(db, key)}


def look_up(db: Connection, ids: list[str], authority: str, now_ms: int) -> dict[str, dict[str, Any]]:
    """For each of these ids that the history knows: the patient's id after merges, and whether they are discharged."""
    lookup = history.Lookup(db)
    found = {each: lookup.itinerary(history.identify(db, Patient(each, authority)).key) for each in ids}
    return {
        each: {"id": Patient(each).with_key(it.key).id, "is_discharged": it.is_discharged(now_ms)}
        for each, it in found.items()
        if it
    }


def continue_rebinding(db: Connection) -> dict[str, int]:
    """Bring more records into line with the history. Once none is left, the count of misplaced messages is final."""
    return {"more": binding.continue_rebinding(db), "misplaced": summary.count_misplaced(db)}


def census(db: Connection, now_ms: int) -> dict[str, Any]:
    stays = history.stays(db, ending_after_ms=now_ms)
    return {"stays": stays, "conflicts": history.conflicts(db, now_ms), "misplaced": summary.count_misplaced(db)}


def _require_one_wristband(db: Connection, subject: str, since_ms: int, until_ms: int) -> None:
    """A trolley goes from bed to bed, so a period that is too long would give one patient the others' readings."""
    device = device_of(subject)
    if device and (count := named_patients.count_named(db, device, since_ms, until_ms)) > 1:
        raise UsageError(
            f"{device}: its readings of that period name {count} different patients, counting nobody as one; "
            "give a shorter period, if need be with seconds. Nothing was changed"
        )


def _require_history(db: Connection, bed: str, until_ms: int) -> None:
    if until_ms <= (purged_ms := purged_until(db, bed) or -FOREVER):
        raise UsageError(
            f"{in_words(bed)}: its history up to {to_iso(purged_ms)} is past retention; nothing was changed"
        )
