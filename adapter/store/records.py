"""Publishing: the bare record, its id mapping, and a job for each destination."""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import Literal

import msgspec

from adapter.core.catalogue import standard_catalogue
from adapter.core.entities import Patient
from adapter.core.ids import digest
from adapter.core.model import Event, Value
from adapter.store import history
from adapter.store.checksums import intact
from adapter.store.jobs import discard_jobs
from adapter.store.schema import Precedence
from adapter.store.states import State

Unassigned = Literal["send", "hold", "drop"]
NO_PATIENT = "no patient"


class Body(msgspec.Struct, omit_defaults=True):
    """A record's content. It is stored as JSON, so a new field needs a default."""

    values: dict[str, Value] = {}
    event: Event | None = None
    serial: str = ""
    model: str = ""
    device_ms: int | None = None
    """What the device's clock said, where another time is charted."""
    received_ms: int | None = None
    """When it arrived, where another time is charted."""


class Publication(msgspec.Struct):
    device: str
    bed: str
    time_ms: int
    patient_time_ms: int
    by_gateway: bool
    body: Body
    destinations: Mapping[str, Unassigned]
    sequence: int = 0

    @property
    def is_urgent(self) -> bool:
        return self.body.event is not None


class Record(msgspec.Struct):
    external_id: str
    device: str
    bed: str
    time_ms: int
    patient: Patient | None
    body: Body


decode_body = msgspec.json.Decoder(Body).decode
_decode_patient = msgspec.json.Decoder(Patient).decode


def publish(db: Connection, publication: Publication, facility: str) -> None:
    """Readings that a destination already has a job for are left out, so publishing twice changes nothing."""
    body = publication.body
    if event := body.event:
        remember_episode(db, event)
        _add(db, publication, event_id(event), facility)
        return
    # External ids start with time and device, so one index finds a device's other readings of that moment.
    prefix = f"{publication.time_ms}:{publication.device}:"
    earlier = db.execute(
        f"""SELECT destination, body FROM records JOIN jobs ON record = records.id
            WHERE external_id BETWEEN ? AND ? AND device = ? AND {intact("records")}""",
        (prefix, prefix + "~", publication.device),
    ).fetchall()
    if not earlier:
        _add(db, publication, prefix + _values_digest(body.values), facility)
        return
    for destination, unassigned in publication.destinations.items():
        known = {item for name, old in earlier if name == destination for item in decode_body(old).values.items()}
        if new := _not_among(known, body.values):
            rest = msgspec.structs.replace(
                publication, body=msgspec.structs.replace(body, values=new), destinations={destination: unassigned}
            )
            _add(db, rest, prefix + _values_digest(new), facility)


def event_id(event: Event) -> str:
    return f"{event.time_ms}:{digest(event.bed, event.rule, event.phase)}"


def remember_episode(db: Connection, event: Event) -> None:
    db.execute(
        """INSERT INTO episodes (bed, rule, event, ended_up) VALUES (?1, ?2, ?3, CASE WHEN ?4 THEN uptime() END)
           ON CONFLICT DO UPDATE SET event = excluded.event, ended_up = excluded.ended_up""",
        (event.bed, event.rule, msgspec.json.encode(event), event.phase == "end"),
    )


def read_records(db: Connection, external_ids: Iterable[str]) -> list[Record]:
    rows = db.execute(
        """SELECT external_id, device, bed, time_ms, patient, body FROM records
           WHERE external_id IN (SELECT value FROM json_each(?))""",
        (msgspec.json.encode(list(external_ids)).decode(),),
    )
    return [
        Record(external_id, device, bed, time_ms, _decode_patient(patient) if patient else None, decode_body(body))
        for external_id, device, bed, time_ms, patient, body in rows
    ]


def occupant(db: Connection, bed: str, time_ms: int) -> tuple[str | None, bytes | None]:
    """The `patient_id` and `patient` columns for a record."""
    stay = history.stay_at(db, bed, time_ms)
    return (stay.patient.id, msgspec.json.encode(stay.patient)) if stay else (None, None)


def _not_among(known: set[tuple[str, Value]], values: Mapping[str, Value]) -> dict[str, Value]:
    """A pressure that is new takes the rest of its panel along."""
    catalogue = standard_catalogue()
    new = {channel for channel, value in values.items() if (channel, value) not in known}
    panels = [panel for name in new if name in catalogue and (panel := catalogue[name].panel)]
    new.update(*(panel.channels for panel in panels))
    return {channel: value for channel, value in values.items() if channel in new}


def _values_digest(values: Mapping[str, Value]) -> str:
    return digest(sorted((name, it if isinstance(it, str) else float(it)) for name, it in values.items()))[:10]


def _add(db: Connection, p: Publication, external_id: str, facility: str) -> None:
    if not p.destinations:
        return
    kind, precedence, order_key = (
        ("event", Precedence.EVENTS, p.bed) if p.body.event else ("vitals", Precedence.VITALS, p.device)
    )
    patient_id, patient = occupant(db, p.bed, p.patient_time_ms)
    inserted = db.execute(
        """INSERT INTO records (external_id, message_id, kind, device, bed, time_ms, patient_time_ms, by_gateway,
                                patient_id, patient, body)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
        (
            *(external_id, digest(facility, p.bed, external_id), kind, p.device, p.bed),
            *(p.time_ms, p.patient_time_ms, p.by_gateway, patient_id, patient, msgspec.json.encode(p.body)),
        ),
    )
    record, served = inserted.lastrowid, set()
    if not inserted.rowcount:
        query = (
            "SELECT record, destination, patient_id FROM records JOIN jobs ON record = records.id WHERE external_id = ?"
        )
        rows = db.execute(query, (external_id,)).fetchall()
        record, served, patient_id = rows[0][0], {row[1] for row in rows}, rows[0][2]
    for destination, unassigned in p.destinations.items():
        if destination in served:
            continue
        state = State.HELD if patient_id is None and unassigned == "hold" else State.QUEUED
        job = db.execute(
            """INSERT INTO jobs (record, destination, precedence, order_key, state, sequence, queued_up)
               VALUES (?, ?, ?, ?, ?, ?, uptime())""",
            (record, destination, precedence, order_key, state, p.sequence),
        ).lastrowid
        if patient_id is None and unassigned == "drop":
            discard_jobs(db, "jobs.id = ?", (job,), NO_PATIENT)
