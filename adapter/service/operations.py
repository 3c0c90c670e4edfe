"""What the commands ask of the store. The daemon runs these for them; while it is down, they run them themselves."""

from collections.abc import Callable
from sqlite3 import Connection
from typing import Any

from adapter.core.entities import Patient
from adapter.patients.model import Movement
from adapter.store import binding, history, pipeline_state, queries, summary
from adapter.store.explain import explain


def assign(
    db: Connection, bed: str, patient_id: str, since_ms: int, until_ms: int | None, user: str, now_ms: int, **kind: Any
) -> dict[str, Any]:
    """Put a patient in a bed. `kind` may give `id_type` and `authority`, for one whom ADT has not named."""
    patient = binding.with_known_details(db, Patient(patient_id, **kind), since_ms, until_ms)
    return move(db, Movement.assign(bed, patient, since_ms, user=user, recorded_ms=now_ms, until_ms=until_ms))


def release(db: Connection, bed: str, at_ms: int, user: str, now_ms: int) -> dict[str, Any]:
    return move(db, Movement.release(bed, at_ms, user=user, recorded_ms=now_ms))


def move(db: Connection, movement: Movement) -> dict[str, Any]:
    """Apply a movement. Return the stays of each bed that changed, and the number of misplaced messages."""
    beds = binding.apply_movement(db, movement)
    return {"stays": {bed: history.stays(db, bed) for bed in beds}, "misplaced": summary.count_misplaced(db)}


def census(db: Connection, now_ms: int) -> dict[str, Any]:
    stays = [stay for stay in history.stays(db) if stay.until_ms > now_ms]
    return {"stays": stays, "conflicts": history.conflicts(db, now_ms), "misplaced": summary.count_misplaced(db)}


QUERIES: dict[str, Callable[..., Any]] = {
    "census": census,
    "latest_time": pipeline_state.latest_time,
    "changes": history.changes,
    "misplaced": binding.misplaced,
    "list": queries.list_jobs,
    "show": queries.show_job,
    "explain": explain,
    "summary": summary.summary_at_rest,
}
PATIENT_CHANGES: dict[str, Callable[..., Any]] = {"assign": assign, "release": release}
QUEUE_CHANGES: dict[str, Callable[..., Any]] = {
    "resend": queries.resend,
    "discard": queries.discard,
    "retract": binding.retract,
}
OPERATIONS = QUERIES | PATIENT_CHANGES | QUEUE_CHANGES
