"""What the commands ask of the store. The daemon runs these for them; while it is down, they run them themselves."""

from collections import Counter
from collections.abc import Callable, Collection
from sqlite3 import Connection
from typing import Any

from adapter.core.text import counted
from adapter.service import patient_operations
from adapter.store import audit, history, misplaced, period, pipeline_state, queries, summary, upkeep
from adapter.store.explain import explain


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


def discard(
    db: Connection,
    names: list[str] | None,
    destination: str | None,
    states: list[str],
    user: str,
    last_job: int | None = None,
) -> int:
    if count := queries.discard(db, names, destination, states, last_job):
        audit.record(db, user, "discard", _messages(count, names, states, destination))
    return count


def retract(
    db: Connection, messages: list[int], user: str, dismiss: bool = False, by_hand: Collection[str] = ()
) -> int:
    wanted = set(messages)
    charts = Counter((it["bed"], it["sent_as"]) for it in misplaced.listed(db) if it["id"] in wanted)
    for (bed, sent_as), count in charts.items():
        audit.record(
            db, user, "dismiss" if dismiss else "retract", counted(count, "message"), bed=bed, patient_id=sent_as
        )
    return misplaced.retract(db, messages, dismiss, by_hand)


def _messages(count: int, names: list[str] | None, states: list[str], destination: str | None) -> str:
    """Describe, for the audit log, the messages that an operator picked."""
    which = " ".join(names) if names else f"all {' and '.join(states)}"
    return f"{counted(count, 'message')}: {which}" + (f", for {destination}" if destination else "")


QUERIES: dict[str, Callable[..., Any]] = {
    "census": patient_operations.census,
    "look_up": patient_operations.look_up,
    "latest_time": pipeline_state.latest_time,
    "changes": history.changes_of,
    "misplaced": misplaced.listed,
    "list": queries.list_jobs,
    "show": queries.show_job,
    "count": queries.count,
    "count_delivered": period.count_delivered,
    "read": period.read,
    "purged_until": upkeep.purged_until_ms,
    "audit": audit.entries,
    "record": audit.record,
    "explain": explain,
    "summary": summary.summary_at_rest,
    "rebind": patient_operations.continue_rebinding,
}
"""The operations that cannot outdate a message that is ready to leave, so that delivery goes on meanwhile."""
PATIENT_CHANGES: dict[str, Callable[..., Any]] = {
    "assign": patient_operations.assign,
    "release": patient_operations.release,
    "import": patient_operations.import_census,
    "spo2_scale": patient_operations.spo2_scale,
}
QUEUE_CHANGES: dict[str, Callable[..., Any]] = {
    "resend": resend,
    "resend_delivered": resend_delivered,
    "discard": discard,
    "retract": retract,
}
OPERATIONS = QUERIES | PATIENT_CHANGES | QUEUE_CHANGES
