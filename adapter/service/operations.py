"""What the commands ask of the store. The daemon runs these for them; while it is down, they run them themselves."""

from collections import Counter
from collections.abc import Callable
from sqlite3 import Connection
from typing import Any

from adapter.core.entities import Patient
from adapter.core.text import counted
from adapter.core.times import to_iso
from adapter.patients.model import Movement
from adapter.store import audit, binding, history, period, pipeline_state, queries, summary
from adapter.store.explain import explain


def assign(
    db: Connection, bed: str, patient_id: str, since_ms: int, until_ms: int | None, user: str, now_ms: int, **kind: Any
) -> dict[str, Any]:
    """Put a patient in a bed. `kind` may give `id_type` and `authority`, for one whom ADT has not named."""
    patient = binding.with_known_details(db, Patient(patient_id, **kind), since_ms, until_ms)
    period = f"from {to_iso(since_ms)}" + (f" to {to_iso(until_ms)}" if until_ms else "")
    audit.record(db, user, "assign", period, bed=bed, patient_id=patient_id)
    return move(db, Movement.assign(bed, patient, since_ms, user=user, recorded_ms=now_ms, until_ms=until_ms))


def release(db: Connection, bed: str, at_ms: int, user: str, now_ms: int) -> dict[str, Any]:
    audit.record(db, user, "release", f"from {to_iso(at_ms)}", bed=bed)
    return move(db, Movement.release(bed, at_ms, user=user, recorded_ms=now_ms))


def move(db: Connection, movement: Movement) -> dict[str, Any]:
    """Apply a movement. Return the stays of each bed that changed, and the number of misplaced messages."""
    beds = binding.apply_movement(db, movement)
    return {"stays": {bed: history.stays(db, bed) for bed in beds}, "misplaced": summary.count_misplaced(db)}


def census(db: Connection, now_ms: int) -> dict[str, Any]:
    stays = [stay for stay in history.stays(db) if stay.until_ms > now_ms]
    return {"stays": stays, "conflicts": history.conflicts(db, now_ms), "misplaced": summary.count_misplaced(db)}


def resend(db: Connection, names: list[str] | None, destination: str | None, user: str) -> int:
    if count := queries.resend(db, names, destination):
        audit.record(db, user, "resend", _messages(count, names, ["parked"], destination))
    return count


def resend_delivered(
    db: Connection, selection: list[Any], after: list[Any] | None, to: list[str], user: str, detail: str
) -> period.Page:
    if not after:
        audit.record(db, user, "resend", detail, bed=period.Selection(*selection).bed or "")
    return period.resend_delivered(db, selection, after, to)


def discard(db: Connection, names: list[str] | None, destination: str | None, states: list[str], user: str) -> int:
    if count := queries.discard(db, names, destination, states):
        audit.record(db, user, "discard", _messages(count, names, states, destination))
    return count


def retract(db: Connection, messages: list[int], user: str, dismiss: bool = False) -> int:
    wanted = set(messages)
    charts = Counter((it["bed"], it["sent_as"]) for it in binding.misplaced(db) if it["id"] in wanted)
    for (bed, sent_as), count in charts.items():
        audit.record(
            db, user, "dismiss" if dismiss else "retract", counted(count, "message"), bed=bed, patient_id=sent_as
        )
    return binding.retract(db, messages, dismiss)


def _messages(count: int, names: list[str] | None, states: list[str], destination: str | None) -> str:
    """Describe, for the audit log, the messages that an operator picked."""
    which = " ".join(names) if names else f"all {' and '.join(states)}"
    return f"{counted(count, 'message')}: {which}" + (f", for {destination}" if destination else "")


QUERIES: dict[str, Callable[..., Any]] = {
    "census": census,
    "latest_time": pipeline_state.latest_time,
    "changes": history.changes,
    "misplaced": binding.misplaced,
    "list": queries.list_jobs,
    "show": queries.show_job,
    "count": queries.count,
    "count_delivered": period.count_delivered,
    "read": period.read,
    "audit": audit.entries,
    "record": audit.record,
    "explain": explain,
    "summary": summary.summary_at_rest,
}
PATIENT_CHANGES: dict[str, Callable[..., Any]] = {"assign": assign, "release": release}
QUEUE_CHANGES: dict[str, Callable[..., Any]] = {
    "resend": resend,
    "resend_delivered": resend_delivered,
    "discard": discard,
    "retract": retract,
}
OPERATIONS = QUERIES | PATIENT_CHANGES | QUEUE_CHANGES
