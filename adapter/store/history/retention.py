"""Deletes the part of the history that is past its retention."""

from itertools import takewhile
from sqlite3 import Connection

from adapter.core.times import FOREVER
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import MOVES_NOBODY, Movement
from adapter.patients.timeline import Claim
from adapter.store.history.periods import derive
from adapter.store.history.queries import stays
from adapter.store.history.tables import add_claims, claims_by, claims_on, movements_of


def purge(db: Connection, before_ms: int) -> None:
    """Forget the stays that ended before a time, and the movements that no remaining stay rests on."""
    ended = "FROM bed_periods WHERE until_ms < ?"
    db.execute(f"REPLACE INTO beds_purged (bed, until_ms) SELECT bed, max(until_ms) {ended} GROUP BY bed", (before_ms,))
    db.execute(f"DELETE {ended}", (before_ms,))
    old = "FROM movements WHERE min(at_ms, recorded_ms) < ?"
    db.execute(f"DELETE {old} AND owner = ''", (before_ms,))
    owners = [owner for (owner,) in db.execute(f"SELECT DISTINCT owner {old}", (before_ms,))]
    for bed in {bed for owner in owners for bed in _forget(db, owner, before_ms)}:
        _drop_anonymous_claims(db, bed, before_ms)
    for table in ("merges", "reused_ids"):
        db.execute(f"DELETE FROM {table} WHERE owner NOT IN (SELECT owner FROM movements)")


def _forget(db: Connection, owner: str, before_ms: int) -> set[str]:
    """Delete a patient's oldest movements, as far as the claims of the rest stay the same. Gives the beds concerned.

    The claims of the deleted ones are kept without the patient, or whoever they displaced would be back in the bed.
    """
    movements = sorted(movements_of(db, owner), key=lambda movement: movement.issue_order)
    claims = claims_by(db, owner)
    party = claims[0].party if claims else 0
    needed = {claim.movement.serial for claim in claims if _is_part_of_a_stay(db, claim)}

    def is_expired(movement: Movement) -> bool:
        is_old = movement.kind in MOVES_NOBODY or min(movement.at_ms, movement.recorded_ms) < before_ms
        return is_old and movement.serial not in needed

    for count in range(len(list(takewhile(is_expired, movements))), 0, -1):
        serials = {movement.serial for movement in movements[:count]}
        kept = [claim for claim in claims if claim.movement.serial not in serials]
        if set(Itinerary(owner, movements[count:]).claims(party)) == set(kept):
            anonymous = [claim.anonymous() for claim in claims if claim not in kept]
            db.execute("DELETE FROM bed_claims WHERE owner = ?", (owner,))
            add_claims(db, kept + anonymous)
            db.executemany("DELETE FROM movements WHERE serial = ?", [(serial,) for serial in serials])
            return {claim.bed for claim in anonymous}
    return set()


def _is_part_of_a_stay(db: Connection, claim: Claim) -> bool:
    return any(
        stay.patient.key == claim.owner and stay.since_ms < period.until_ms and period.since_ms < stay.until_ms
        for stay in stays(db, claim.bed)
        for period in claim.periods
    )


def _drop_anonymous_claims(db: Connection, bed: str, before_ms: int) -> None:
    """Drop a bed's old claims without a patient, if its periods stay the same.

    The last of them is kept, so that an even older admission that arrives late does not last until today.
    """
    claims = claims_on(db, bed)
    old = [claim for claim in claims if not claim.owner and claim.since_ms < before_ms]
    plain = [
        claim.since_ms for claim in old if not (claim.cancelled or claim.challenge) and claim.patch_until_ms is None
    ]
    last_ms = max(plain, default=-FOREVER)
    kept = [claim for claim in claims if claim.owner or claim.since_ms >= last_ms]
    if derive(db, bed, kept) == derive(db, bed, claims):
        db.execute("DELETE FROM bed_claims WHERE bed = ?", (bed,))
        add_claims(db, kept)
