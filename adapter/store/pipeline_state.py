"""What the pipeline keeps across restarts, and the signal spans that it leaves for `explain`."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from adapter.core.model import Event
from adapter.patients.attribution import Evidence
from adapter.patients.model import Stay
from adapter.store import history
from adapter.store.checksums import intact
from adapter.store.records import decode_body, event_id


class KnownDevice(NamedTuple):
    name: str
    entry: str
    """The configuration's entry that it came from; empty once it is no longer expected to speak."""
    bed: str
    memory: bytes
    clock: bytes = b"{}"


class SignalSpan(NamedTuple):
    """A stretch in which a channel was in one state. A note about the whole device has no channel."""

    bed: str
    """The device's own subject instead, if it follows patients."""
    since_ms: int
    device: str
    channel: str
    until_ms: int
    state: str


class SavedState(NamedTuple):
    devices: list[KnownDevice]
    events: list[Event]
    """The last event of each rule for each subject."""
    stays: list[Stay]
    survivors: dict[str, str]
    latest_ms: int
    """The latest time on the box's clock."""


def load(db: Connection) -> SavedState:
    return SavedState(known_devices(db), last_events(db), history.stays(db), history.survivors(db), latest_time(db))


def latest_time(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(value), 0) FROM meta WHERE key = 'wall'").fetchone()[0])


def known_devices(db: Connection) -> list[KnownDevice]:
    return list(map(KnownDevice._make, db.execute("SELECT name, entry, bed, memory, clock FROM devices")))


def last_events(db: Connection) -> list[Event]:
    return [msgspec.json.decode(event, type=Event) for (event,) in db.execute("SELECT event FROM episodes")]


def save_device(db: Connection, device: KnownDevice) -> None:
    if device.entry or device.memory != b"{}":
        db.execute("REPLACE INTO devices (name, entry, bed, memory, clock) VALUES (?, ?, ?, ?, ?)", device)
    else:
        db.execute("DELETE FROM devices WHERE name = ?", (device.name,))


def save_signal_spans(db: Connection, spans: Iterable[SignalSpan]) -> None:
    db.executemany("REPLACE INTO signal_spans VALUES (?, ?, ?, ?, ?, ?, uptime())", spans)


def episode_origins(db: Connection) -> dict[str, tuple[int, dict[str, Evidence]]]:
    """By alert id, the time and the evidence that decide the patient of each open episode."""
    starts = [replace(e, phase="start", time_ms=e.started_ms) for e in last_events(db) if e.phase != "end"]
    query = f"SELECT patient_time_ms, body FROM records WHERE external_id = ? AND {intact('records')}"
    return {
        start.alert_id: (patient_time_ms, decode_body(body).evidence)
        for start in starts
        for patient_time_ms, body in db.execute(query, (event_id(start),))
    }
