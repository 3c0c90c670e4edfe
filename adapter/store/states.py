"""The states of a job, and every way from one to another.

A job is the duty to deliver one record to one destination. It is *waiting* while it is queued, held or parked, and
*settled* once it is delivered or discarded. A consumer takes only queued jobs. A held job waits for a patient to be
assigned for its time, and a parked one for an operator. A settled job is kept for a while, so that it can be shown,
exported, retracted or sent again; then upkeep deletes it.

There is no state for "being sent". A job stays queued until the receiver has answered, so a crash at any moment leaves
it in the queue. What the receiver may have is noted on the job's message instead, as a `Receipt`.

Answers, operators and changes of patient reach a job in any order. Each is therefore a trigger that applies only in the
states that `TRANSITIONS` lists for it, and leaves a job in any other state alone: an ACK that comes after an operator
has discarded the job changes nothing. `transition` is the only code that changes a job's state.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from functools import cache
from sqlite3 import Connection


class State(StrEnum):
    QUEUED = "queued"
    HELD = "held"
    PARKED = "parked"
    DELIVERED = "delivered"
    DISCARDED = "discarded"


class Trigger(Enum):
    ACCEPT = auto()
    """The receiver accepted the message."""
    PARK = auto()
    """The receiver kept rejecting it, or it cannot be rendered."""
    DAMAGE = auto()
    """Its record does not match its checksum."""
    LATE_REJECTION = auto()
    """The receiver refused a message that it had first taken."""
    HOLD = auto()
    """Its turn came while its record had no patient."""
    STOP_HOLDING = auto()
    """The destination no longer holds what has no patient."""
    CHANGE_PATIENT = auto()
    """The history now gives its record another patient, or none."""
    RESEND = auto()
    RESEND_DELIVERED = auto()
    RETRACT = auto()
    """An operator withdrew its message from the wrong chart, so its readings are to go again."""
    DISCARD = auto()
    """An operator, the disk budget, an expiry or `unassigned = "drop"` gave it up."""


WAITING_STATES = (State.QUEUED, State.HELD, State.PARKED)

TRANSITIONS: dict[Trigger, tuple[tuple[State, ...], State]] = {
    # trigger: (the states in which it applies, the state that follows)
    Trigger.ACCEPT: ((State.QUEUED,), State.DELIVERED),
    Trigger.PARK: ((State.QUEUED,), State.PARKED),
    Trigger.DAMAGE: (WAITING_STATES, State.PARKED),
    Trigger.LATE_REJECTION: ((State.QUEUED, State.DELIVERED), State.PARKED),
    Trigger.HOLD: ((State.QUEUED,), State.HELD),
    Trigger.STOP_HOLDING: ((State.HELD,), State.QUEUED),
    Trigger.CHANGE_PATIENT: (WAITING_STATES, State.QUEUED),
    Trigger.RESEND: ((State.PARKED, State.QUEUED), State.QUEUED),
    Trigger.RESEND_DELIVERED: ((State.DELIVERED,), State.QUEUED),
    Trigger.RETRACT: ((*WAITING_STATES, State.DELIVERED), State.QUEUED),
    Trigger.DISCARD: (WAITING_STATES, State.DISCARDED),
}

WAITING = "settled_up IS NULL"
"""The SQL condition for a waiting job. With it, SQLite can use the index of those jobs."""


def transition(
    db: Connection, trigger: Trigger, where: str, parameters: Sequence[object], *, reason: str = "", also: str = ""
) -> int:
    """Apply a trigger to the jobs that an SQL condition picks, and give the number that it applied to.

    `also` holds further SQL assignments. Its parameters come before those of `where`.
    """
    return db.execute(_statement(trigger, where, also), (reason, *parameters)).rowcount


@cache
def _statement(trigger: Trigger, where: str, also: str) -> str:
    sources, target = TRANSITIONS[trigger]
    settled = "NULL" if target in WAITING_STATES else "uptime()"
    listed = ", ".join(f"'{state}'" for state in sources)
    applies = f"state IN ({listed})" + (f" AND {WAITING}" if set(sources) <= set(WAITING_STATES) else "")
    changes = ", ".join(filter(None, (f"state = '{target}', reason = ?, settled_up = {settled}", also)))
    return f"UPDATE jobs SET {changes} WHERE {applies} AND {where}"
