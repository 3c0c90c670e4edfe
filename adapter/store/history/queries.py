"""What can be asked of the history."""

from sqlite3 import Connection

from adapter.core.entities import Patient
from adapter.core.model import PatientId
from adapter.core.times import FOREVER
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import Change, Stay
from adapter.patients.timeline import AWAY, Period
from adapter.store.checksums import select
from adapter.store.history.identities import identify, key_at, knows, survivor
from adapter.store.history.tables import decode_movement, decode_period, movements_of, one


def period_at(db: Connection, bed: str, time_ms: int) -> Period | None:
    rows = select(db, "bed_periods", "body", "WHERE bed = ? AND until_ms > ? ORDER BY until_ms LIMIT 1", (bed, time_ms))
    period = decode_period(rows[0][0]) if rows else None
    return period if period and period.since_ms <= time_ms else None


def stay_at(db: Connection, bed: str, time_ms: int) -> Stay | None:
    return _stay(bed, period) if (period := period_at(db, bed, time_ms)) else None


def stays(db: Connection, bed: str | None = None, ending_after_ms: int = -FOREVER) -> list[Stay]:
    """The stays in one bed or on one device, or all."""
    where = "WHERE until_ms > ?" + " AND bed = ?" * (bed is not None)
    rows = select(db, "bed_periods", "bed, body", where, (ending_after_ms,) if bed is None else (ending_after_ms, bed))
    found = (_stay(name, decode_period(body)) for name, body in rows)
    return sorted(filter(None, found), key=lambda stay: (stay.since_ms, stay.bed))


def periods_between(db: Connection, bed: str, since_ms: int = -FOREVER, until_ms: int = FOREVER) -> list[Period]:
    """The stays, the absences and the doubts."""
    rows = select(db, "bed_periods", "body", "WHERE bed = ? AND until_ms > ? ORDER BY until_ms", (bed, since_ms))
    return [period for (body,) in rows if (period := decode_period(body)).since_ms < until_ms]


def conflicts(db: Connection, now_ms: int | None = None) -> dict[str, str]:
    """Why beds and devices are in doubt: at `now_ms`, or else as of the last movement."""
    if now_ms is None:
        now_ms = one(db, "SELECT recorded_ms FROM movements ORDER BY serial DESC") or 0
    query = (
        "SELECT bed, cause FROM bed_periods WHERE cause != '' AND cause != ? AND until_ms > ? ORDER BY until_ms DESC"
    )
    return dict(db.execute(query, (AWAY, now_ms)))


def changes_of(db: Connection, bed: str | None = None) -> list[Change]:
    """The movements in order of arrival; for a bed or a device, whatever named it or bore on it."""
    where = "WHERE :bed IS NULL OR :bed IN (SELECT value FROM json_each(beds)) ORDER BY serial"
    movements = (decode_movement(body) for (body,) in select(db, "movements", "body", where, {"bed": bed}))
    return [
        Change(
            m.source, m.at_ms, m.recorded_ms, m.user, m.kind, m.bed, m.moved_from or (m.patient.id if m.patient else "")
        )
        for m in movements
    ]


class Lookup:
    """The history as `attribute` asks for it. It remembers its answers, so use one only until the history changes."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._periods: dict[str, Period] = {}
        self._patients: dict[PatientId, Patient] = {}
        self._itineraries: dict[str, Itinerary | None] = {}

    def period_at(self, subject: str, time_ms: int) -> Period | None:
        period = self._periods.get(subject)
        if not (period and period.since_ms <= time_ms < period.until_ms):
            period = period_at(self._db, subject, time_ms)
        if period:
            self._periods[subject] = period
        return period

    def identify(self, named: PatientId, time_ms: int) -> Patient:
        if named not in self._patients:
            self._patients[named] = identify(self._db, Patient(named.id, named.authority, named.id_type))
        patient = self._patients[named]
        return patient.with_key(key_at(self._db, patient.key, time_ms))

    def itinerary(self, key: str) -> Itinerary | None:
        if key not in self._itineraries:
            movements = movements_of(self._db, owner := survivor(self._db, key))
            self._itineraries[key] = Itinerary(owner, movements) if movements else None
        return self._itineraries[key]

    def known_key(self, key: str) -> str | None:
        return survivor(self._db, key) if knows(self._db, key) else None


def _stay(bed: str, p: Period) -> Stay | None:
    return Stay(bed, p.patient, p.since_ms, p.until_ms, p.source, p.user, p.recorded_ms) if p.patient else None
