"""The store's part of `status`. Reading it costs the same however long the backlog is."""

from sqlite3 import Connection

from msgspec import Struct
from msgspec.structs import replace

from adapter.core.model import Event
from adapter.store import audit, history, problems
from adapter.store.checksums import StoreDamaged, intact
from adapter.store.pipeline_state import known_devices, last_events, latest_time
from adapter.store.problems import OpenProblem
from adapter.store.schema import Misplaced, Precedence
from adapter.store.states import WAITING, State
from adapter.store.upkeep import backlog_bytes, used_bytes


class OldestJob(Struct, frozen=True):
    """The queued job that has waited longest; `time_ms` is when its reading was measured."""

    time_ms: int
    waited_ms: int


class Discards(Struct, frozen=True):
    """The jobs that one destination lost for one cause in one day. `age_ms` is the time since the last loss."""

    destination: str
    cause: str
    count: int
    first_ms: int
    last_ms: int
    age_ms: int


class ExpectedDevice(Struct, frozen=True):
    name: str
    entry: str
    bed: str


class Summary(Struct, frozen=True):
    """What the store holds. `Summary()` stands for an empty store."""

    counts: dict[str, dict[str, int]] = {}
    """By destination and state, the number of jobs."""
    oldest: dict[str, OldestJob | None] = {}
    parked_for: dict[str, tuple[str, str]] = {}
    """By destination, why its latest parked job was parked, and the bed or else the device that it came from."""
    held_for: dict[str, str] = {}
    """By destination, why its latest held job is held; empty if merely for want of a patient."""
    uses_patients: bool = False
    """Whether the history has any movement."""
    discards: list[Discards] = []
    misplaced: int = 0
    conflicts: dict[str, str] = {}
    """By bed, why it is in doubt."""
    used_bytes: int = 0
    backlog_bytes: int = 0
    last_salvage: str = ""
    devices: list[ExpectedDevice] = []
    events: list[Event] = []
    """The open episodes. Only `summary_at_rest` fills this, `devices`, and those below."""
    problems: dict[str, OpenProblem] = {}
    last_run_ms: int = 0
    """The latest time that the daemon saved, or 0."""


def summary(db: Connection, now_ms: int) -> Summary:
    counts: dict[str, dict[str, int]] = {}
    for destination, state, n in db.execute("SELECT destination, state, n FROM job_counts WHERE n > 0"):
        counts.setdefault(destination, {})[state] = n
    discards = "SELECT destination, cause, n, first_ms, last_ms, uptime() - last_up FROM discards ORDER BY last_up"
    return Summary(
        counts=counts,
        oldest={destination: _oldest(db, destination) for destination in counts},
        parked_for={name: _parked_for(db, name) for name, states in counts.items() if State.PARKED in states},
        held_for={name: _held_for(db, name) for name, states in counts.items() if State.HELD in states},
        uses_patients=bool(db.execute("SELECT 1 FROM movements").fetchone()),
        discards=[Discards(*row) for row in db.execute(discards)],
        misplaced=count_misplaced(db),
        conflicts=history.conflicts(db, now_ms),
        used_bytes=used_bytes(db),
        backlog_bytes=backlog_bytes(db),
        last_salvage=audit.last_salvage(db),
    )


def summary_at_rest(db: Connection, now_ms: int) -> Summary:
    """The summary for a daemon that is not running, with the devices and episodes that it last saved."""
    stored = summary(db, now_ms)
    stored.devices.extend(ExpectedDevice(d.name, d.entry, d.bed) for d in known_devices(db) if d.entry)
    stored.events.extend(event for event in last_events(db) if event.phase != "end")
    return replace(stored, problems=problems.load(db), last_run_ms=latest_time(db))


def count_misplaced(db: Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM messages WHERE misplaced = {Misplaced.LISTED}").fetchone()[0])


def _oldest(db: Connection, destination: str) -> OldestJob | None:
    query = f"""SELECT time_ms, max(0, uptime() - queued_up) FROM jobs JOIN records ON records.id = record
                WHERE {WAITING} AND destination = ? AND state = 'queued' AND precedence = ?
                  AND {intact("jobs")} AND {intact("records")} ORDER BY jobs.id LIMIT 1"""
    heads = [OldestJob(*row) for precedence in Precedence for row in db.execute(query, (destination, precedence))]
    return max(heads, key=lambda head: head.waited_ms, default=None)


def _held_for(db: Connection, destination: str) -> str:
    query = f"""SELECT reason FROM jobs WHERE {WAITING} AND destination = ? AND state = 'held'
                ORDER BY precedence DESC, id DESC"""
    return str(db.execute(query, (destination,)).fetchone()[0])


def _parked_for(db: Connection, destination: str) -> tuple[str, str]:
    """The first line of the reason, which is in our own words and so holds no patient data."""
    query = f"""SELECT reason, record FROM jobs WHERE {WAITING} AND destination = ? AND state = 'parked'
                ORDER BY precedence DESC, id DESC"""
    row = db.execute(query, (destination,)).fetchone()
    if not row:
        raise StoreDamaged("a parked job that was counted is not there")
    query = (
        f"SELECT iif(bed = '', 'device ' || device, 'bed ' || bed) FROM records WHERE id = ? AND {intact('records')}"
    )
    (source,) = db.execute(query, (row[1],)).fetchone() or ("an unknown bed",)
    return str(row[0]).partition("\n")[0], source
