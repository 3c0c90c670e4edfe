"""The messages that went to a patient whom the history no longer gives their readings, and their withdrawal."""

from collections.abc import Collection
from sqlite3 import Connection
from typing import Any

from adapter.patients.attribution import DEVICES_DISAGREE
from adapter.store import history
from adapter.store.records import HAS_VALUES_OF
from adapter.store.rows import dicts
from adapter.store.schema import Misplaced, Precedence
from adapter.store.states import Trigger, transition


def listed(db: Connection, bed: str | None = None, device: str | None = None) -> list[dict[str, Any]]:
    """The messages that were sent, or possibly sent, under the wrong patient: all, or of one bed or device."""
    return dicts(
        db,
        f"""SELECT messages.id, job, record, messages.message_id, destination, bed, time_ms, receipt AS fate,
                  messages.patient_id AS sent_as, records.patient_id AS belongs_to
           FROM messages CROSS JOIN jobs ON jobs.id = job CROSS JOIN records ON records.id = record
           WHERE misplaced = 1 AND bed = coalesce(?1, bed)
               AND (device = coalesce(?2, device) OR {HAS_VALUES_OF.format("?2")})
           ORDER BY messages.id""",
        *(bed, device),
    )


def retract(db: Connection, messages: list[int], dismiss: bool = False, by_hand: Collection[str] = ()) -> int:
    """Withdraw listed messages and send their readings anew, or only take them off the list.

    The destinations in `by_hand` cannot withdraw, so their messages stay listed. Gives how many left the list.
    """
    wanted = set(messages)
    chosen = [message for message in listed(db) if message["id"] in wanted]
    unlisted = [message for message in chosen if dismiss or message["destination"] not in by_hand]
    verdict = Misplaced.DISMISSED if dismiss else Misplaced.RETRACTED
    db.executemany("UPDATE messages SET misplaced = ? WHERE id = ?", [(verdict, it["id"]) for it in unlisted])
    for message in () if dismiss else chosen:
        if message["destination"] not in by_hand:
            db.execute(
                """INSERT INTO jobs (record, destination, precedence, order_key, state, withdraws, queued_up)
                   SELECT record, destination, ?, order_key, 'queued', ?, uptime() FROM jobs WHERE id = ?""",
                (Precedence.VITALS, message["id"], message["job"]),
            )
        # Unless a later message has already brought them to the right patient, the readings go again.
        is_latest = "id = ? AND revision = (SELECT revision FROM messages WHERE id = ?)"
        anew = "series = series + 1, outdated = 1, queued_up = uptime()"
        goes_again = transition(db, Trigger.RETRACT, is_latest, (message["job"], message["id"]), also=anew)
        if goes_again and not message["belongs_to"]:
            is_not_to_be_split = "id = ? AND (SELECT hold FROM records WHERE records.id = record) != ?"
            transition(db, Trigger.HOLD, is_not_to_be_split, (message["job"], DEVICES_DISAGREE))
    return len(unlisted)


def review(db: Connection, record: int, patient_id: str | None) -> None:
    """List the messages of a record that went to another patient than this one, and unlist the others."""
    sent = db.execute(
        """SELECT messages.id, messages.patient_id, patient_time_ms
           FROM records CROSS JOIN jobs ON record = records.id CROSS JOIN messages ON job = jobs.id
           WHERE records.id = ? AND messages.patient_id IS NOT NULL AND receipt != 'refused' AND misplaced < 2""",
        (record,),
    ).fetchall()
    for message, sent_as, time_ms in sent:
        wrong = history.survivor(db, history.key_at(db, sent_as, time_ms)) != patient_id
        db.execute("UPDATE messages SET misplaced = ? WHERE id = ?", (Misplaced(wrong), message))
