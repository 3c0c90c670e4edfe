"""Publishing: the bare record, its id mapping, and a job for each destination."""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from adapter.core.catalogue import standard_catalogue
from adapter.core.entities import Device, Patient
from adapter.core.ids import digest
from adapter.core.model import DeviceKind, Event, Value, Wave
from adapter.patients.attribution import DEVICES_DISAGREE, IN_DOUBT, Evidence, Reading, attribute
from adapter.store import history
from adapter.store.checksums import intact
from adapter.store.jobs import discard_jobs
from adapter.store.schema import Precedence
from adapter.store.states import State

Unassigned = Literal["send", "hold", "drop"]
NO_PATIENT = "no patient"
STRIP = "strip"
HAS_VALUES_OF = """EXISTS (SELECT 1 FROM json_each(
    iif(json_valid(CAST(body AS TEXT)), CAST(body AS TEXT), '0'), '$.sources'
) WHERE json_extract(value, '$.name') = {})"""
"""The SQL condition that a record of several devices has values of the one whose parameter fills the braces."""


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
    other_ms: int | None = None
    """Another time at which it, or a part of it, may have been measured."""
    earliest_ms: int | None = None
    """For a score or a strip, when the oldest of its parts was measured."""
    sample_times: dict[str, tuple[int, int]] = {}
    """By device, the times of its first and last sample, where devices that can change patient share the record."""
    evidence: dict[str, Evidence] = {}
    """By device. It is empty if the bed alone decides the patient."""
    operator: str = ""
    kind: DeviceKind = "monitor"
    eui64: str = ""
    sources: dict[str, Device] = {}
    """By channel, the device that gave it, where a destination groups or prefers devices."""
    waves: tuple[Wave, ...] = ()
    """With these, the record is the strip of `event`, and not the event itself."""

    def describe(self, device: Device) -> None:
        self.serial, self.model, self.kind, self.eui64 = device.serial, device.model, device.kind, device.eui64

    def values_by_device(self, device: str) -> dict[str, dict[str, Value]]:
        """The values, by the device that gave each. `device` is the record's own."""
        if not self.sources:
            return {device: self.values}
        by_device: dict[str, dict[str, Value]] = {}
        for channel, value in self.values.items():
            by_device.setdefault(self.sources[channel].name, {})[channel] = value
        return by_device

    @property
    def follows_patient(self) -> bool:
        return any(each.follows_patient for each in self.evidence.values())

    @property
    def named_id(self) -> str | None:
        return next((each.named.id for each in self.evidence.values() if each.named), None)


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
        return self.body.event is not None and not self.body.waves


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
    """Store a record with its jobs.

    Readings that a destination already has a job for are left out, so publishing twice changes nothing.
    """
    body = publication.body
    if body.event and body.waves:
        _add(db, publication, strip_id(body.event), facility)
        return
    if event := body.event:
        remember_episode(db, event)
        _add(db, publication, event_id(event), facility)
        return
    # External ids start with time and device, so one index finds a device's other readings of that moment.
    prefix = f"{publication.time_ms}:{publication.device}:"
    if any(each.patient_from == "reading" for each in body.evidence.values()):  # two patients may share a minute
        prefix += f"{digest(body.named_id)[:8]}:"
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


def publish_part(db: Connection, publication: Publication, facility: str) -> None:
    """Store one device's share of a record that is split. The whole record does not make it a repeat."""
    body = publication.body
    _add(db, publication, f"{publication.time_ms}:{publication.device}:{_values_digest(body.values)}", facility)


def event_id(event: Event) -> str:
    return f"{event.time_ms}:{digest(event.subject_key, event.rule, event.phase)}"


def strip_id(event: Event) -> str:
    return f"{event_id(event)}:{STRIP}"


def remember_episode(db: Connection, event: Event) -> None:
    db.execute(
        """INSERT INTO episodes (bed, rule, event, ended_up) VALUES (?1, ?2, ?3, CASE WHEN ?4 THEN uptime() END)
           ON CONFLICT DO UPDATE SET event = excluded.event, ended_up = excluded.ended_up""",
        (event.subject_key, event.rule, msgspec.json.encode(event), event.phase == "end"),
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


class Binding(NamedTuple):
    """The columns of a record that say whose it is."""

    patient_id: str | None
    patient: bytes | None
    bed: str
    hold: str


def binding_of(lookup: history.Lookup, bed: str, time_ms: int, patient_time_ms: int, body: Body) -> Binding:
    """Decide whose a record is.

    An event is never held for doubt: without a patient, it still brings someone to the bed.
    """
    arrived_ms = body.received_ms or time_ms
    times = patient_time_ms, arrived_ms, body.other_ms, body.earliest_ms, body.sample_times
    found = attribute(lookup, Reading(bed, body.evidence, *times))
    if patient := found.patient:
        return Binding(patient.key, msgspec.json.encode(patient), found.bed, "")
    return Binding(None, None, found.bed, "" if body.event and not body.waves else found.hold)


def action_without_patient(hold: str, unassigned: Unassigned) -> Unassigned:
    """What a destination does with a record that has no patient. One that a person may yet settle is never dropped."""
    return unassigned if not hold or (hold, unassigned) == (IN_DOUBT, "send") else "hold"


def _not_among(known: set[tuple[str, Value]], values: Mapping[str, Value]) -> dict[str, Value]:
    """The values that are not among the known ones. A pressure that is new takes the rest of its panel along."""
    catalogue = standard_catalogue()
    new = {channel for channel, value in values.items() if (channel, value) not in known}
    panels = [panel for name in new if name in catalogue and (panel := catalogue[name].panel)]
    new.update(*(panel.channels for panel in panels))
    return {channel: value for channel, value in values.items() if channel in new}


def _values_digest(values: Mapping[str, Value]) -> str:
    return digest(sorted((name, it if isinstance(it, str) else float(it)) for name, it in values.items()))[:10]


def _place_in_queue(p: Publication) -> tuple[str, Precedence, str]:
    """The kind, precedence and order key. A strip queues with the vitals, apart from them, so it holds up nothing."""
    if not (event := p.body.event):
        return "vitals", Precedence.VITALS, p.device
    if p.body.waves:
        return STRIP, Precedence.VITALS, f"{STRIP} {event.subject_key}"
    return "event", Precedence.EVENTS, event.subject_key


def _add(db: Connection, p: Publication, external_id: str, facility: str) -> None:
    if not p.destinations:
        return
    body, follows_patient = p.body, p.body.follows_patient
    kind, precedence, order_key = _place_in_queue(p)
    patient_id, patient, bed, hold = binding_of(history.Lookup(db), p.bed, p.time_ms, p.patient_time_ms, body)
    inserted = db.execute(
        """INSERT INTO records (external_id, message_id, kind, device, bed, time_ms, patient_time_ms, by_gateway,
                                patient_id, patient, body, hold, named_id, follows_patient)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
        (
            *(external_id, digest(facility, "" if follows_patient else p.bed, external_id), kind, p.device, bed),
            *(p.time_ms, p.patient_time_ms, p.by_gateway, patient_id, patient, msgspec.json.encode(body)),
            *(hold, body.named_id, follows_patient),
        ),
    )
    record, served = inserted.lastrowid, set()
    if not inserted.rowcount:
        query = """SELECT record, destination, patient_id, hold FROM records JOIN jobs ON record = records.id
                   WHERE external_id = ?"""
        rows = db.execute(query, (external_id,)).fetchall()
        (record, _, patient_id, hold), served = rows[0], {row[1] for row in rows}
    for destination, unassigned in p.destinations.items():
        if destination in served:
            continue
        action = "send" if patient_id or hold == DEVICES_DISAGREE else action_without_patient(hold, unassigned)
        state, reason = (State.HELD, hold) if action == "hold" else (State.QUEUED, "")
        job = db.execute(
            """INSERT INTO jobs (record, destination, precedence, order_key, state, reason, sequence, queued_up)
               VALUES (?, ?, ?, ?, ?, ?, ?, uptime())""",
            (record, destination, precedence, order_key, state, reason, p.sequence),
        ).lastrowid
        if action == "drop":
            discard_jobs(db, "jobs.id = ?", (job,), NO_PATIENT)
