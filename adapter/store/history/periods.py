"""Derives a bed's periods from its claims. After a change, only the recent part is derived again."""

from collections.abc import Iterable
from sqlite3 import Connection

from msgspec import json
from msgspec.structs import replace

from adapter.core.times import FOREVER
from adapter.patients.occupancy import periods_of
from adapter.patients.timeline import Claim, Period, within
from adapter.store.checksums import select
from adapter.store.history import tables
from adapter.store.history.queries import periods_between

_STAYS_TRIED = 4


def derive(db: Connection, bed: str, claims: Iterable[Claim]) -> list[Period]:
    purged_ms = tables.purged_until(db, bed) or -FOREVER
    return [period for period in periods_of(claims) if period.until_ms > purged_ms]


def renew(db: Connection, bed: str, changed_ms: int) -> tuple[int, list[Period], list[Period]]:
    """Store the periods of a bed whose claims have changed from `changed_ms` on.

    Gives the time from which they were derived again, and the old and the new periods from then on.
    """
    since_ms, claims = _recent_claims(db, bed, changed_ms) or (-FOREVER, tables.claims_on(db, bed))
    old, new = periods_between(db, bed, since_ms), within(derive(db, bed, claims), since_ms)
    db.executemany(
        "DELETE FROM bed_periods WHERE bed = ? AND until_ms = ?", [(bed, it.until_ms) for it in set(old) - set(new)]
    )
    rows = [(bed, period.until_ms, period.cause, json.encode(period)) for period in set(new) - set(old)]
    db.executemany("INSERT INTO bed_periods (bed, until_ms, cause, body) VALUES (?, ?, ?, ?)", rows)
    return since_ms, old, new


def _recent_claims(db: Connection, bed: str, changed_ms: int) -> tuple[int, list[Claim]] | None:
    """A time before the change, and all the claims that bear on the bed from then on; None if there is no such time.

    When a patient takes the bed without dispute, it no longer matters who had it before. Earlier claims then count only
    if they arrived later, since an operator's command overrules what follows it, or if they name another facility.
    """
    facility = "SELECT {}(facility) FROM bed_claims WHERE bed = ?1 AND facility != ''"
    if tables.one(db, f"SELECT ({facility.format('min')}) != ({facility.format('max')})", bed):
        return None
    latest = "WHERE bed = ? AND until_ms < ? ORDER BY until_ms DESC LIMIT ?"
    for (body,) in select(db, "bed_periods", "body", latest, (bed, changed_ms, _STAYS_TRIED)):
        period = tables.decode_period(body)
        claims = tables.claims_where(db, "bed = ? AND since_ms >= ?", bed, period.since_ms)
        if period.patient and any(_is_plain_start(claim, period) for claim in claims):
            first_serial = min(claim.movement.serial for claim in claims)
            where = "bed = ? AND serial >= ? AND +since_ms < ?"
            earlier = tables.claims_where(db, where, bed, first_serial, period.since_ms)
            # Without the claims between them, their own periods could be joined to the first recent one.
            trimmed = (replace(claim, periods=tuple(within(claim.periods, period.since_ms))) for claim in earlier)
            return period.since_ms, [*trimmed, *claims]
    return None


def _is_plain_start(claim: Claim, period: Period) -> bool:
    is_plain = claim.patch_until_ms is None and not (claim.returns or claim.cancelled or claim.challenge)
    return (
        is_plain
        and claim.since_ms == period.since_ms
        and within(claim.periods[:1], until_ms=period.until_ms) == [period]
    )
