"""From queued jobs to messages that are ready to leave. It runs on the store's thread, as one transaction."""

from collections.abc import Iterable, Sequence
from functools import partial
from sqlite3 import Connection
from sqlite3 import Error as SqliteError

from adapter.core import plugins
from adapter.core.entities import Alert, Entity, Strip, Vitals
from adapter.core.errors import UsageError
from adapter.core.ids import digest
from adapter.delivery.contract import Envelope
from adapter.delivery.emitter import Emitter, EmitterContext
from adapter.delivery.route import Route
from adapter.store import binding, jobs, splitting
from adapter.store.jobs import Blocked, Job, Message, Ready
from adapter.store.records import NO_PATIENT, Record, action_without_patient, read_records
from adapter.store.states import State

_ENTITY_TYPES = {"vitals": Vitals, "event": Alert, "strip": Strip}
_NOTHING = "it gave nothing for this record"

_Entities = dict[str, Entity | BaseException]
"""By external id, what an emitter gave or raised."""


def installed_emitters() -> list[Emitter]:
    """Make all installed emitters. A plug-in's comes before the built-in one for the same type."""
    emitters = map(_make_emitter, plugins.installed(plugins.EMITTERS))
    return sorted(emitters, key=lambda emitter: type(emitter).__module__.startswith("adapter."))


def _make_emitter(name: str) -> Emitter:
    factory = plugins.load(plugins.EMITTERS, name)
    try:
        emitter: Emitter = factory()
        emitter.supports()
    except plugins.CRASHES as error:
        raise UsageError(f"the emitter {name!r} cannot be used: {error!r}") from error
    return emitter


class Renderer:
    def __init__(self, route: Route, emitters: Sequence[Emitter]) -> None:
        self._route = route
        self._emitters = {emitter.supports(): emitter for emitter in reversed(emitters)}
        self._encoder = route.config.make_encoder(route.facility)

    def prepare(self, db: Connection, blocked: Blocked, limit: int, now_ms: int) -> tuple[list[Ready], bool]:
        """The next messages, each noted as possibly sent; and whether more jobs may be queued."""
        taken = jobs.next_jobs(db, self._route.name, blocked, limit)
        while binding.catch_up(db, [job.id for job in taken]) or self._split(db, taken):
            taken = jobs.next_jobs(db, self._route.name, blocked, limit)
        due = [(job, jobs.last_message(db, job)) for job in taken if self._may_leave(db, job)]
        entities = self._emit(
            db, [job for job, last in due if not self._goes_as_it_is(job, last) and not job.withdraws]
        )
        revisions, ready = jobs.next_revisions(db, taken), []
        for job, last in due:
            try:
                ready.append(Ready(job, *self._message(db, job, last, entities, revisions[job.id], now_ms)))
            except SqliteError:
                raise
            except Exception as error:
                jobs.move(db, job.id, State.PARKED, f"it cannot be rendered\n{type(error).__name__}: {error}")
        jobs.note_leaving(db, ready)
        return ready, len(taken) == limit

    def _split(self, db: Connection, taken: list[Job]) -> bool:
        return splitting.split(db, taken, self._route.name, self._route.config.unassigned, self._route.facility)

    def _may_leave(self, db: Connection, job: Job) -> bool:
        if job.patient_id or job.withdraws:
            return True
        # After a retraction, a receiver that files by bed would put it straight back into the wrong chart.
        unassigned = "hold" if job.series else action_without_patient(job.hold, self._route.config.unassigned)
        if unassigned == "hold":
            jobs.move(db, job.id, State.HELD, job.hold)
        elif unassigned == "drop":
            jobs.discard_jobs(db, "jobs.id = ?", (job.id,), NO_PATIENT)
        return unassigned == "send"

    def _goes_as_it_is(self, job: Job, last: Message | None) -> bool:
        """Whether the stored message is to be repeated. One in an earlier `format` is made anew, under a new id."""
        return last is not None and not job.outdated and (not last.payload or self._encoder.recognises(last.payload))

    def _message(
        self, db: Connection, job: Job, last: Message | None, entities: _Entities, revision: int, now_ms: int
    ) -> tuple[int, Message]:
        """The job's last message if that still holds, or else a new one under `revision`."""
        if last and self._goes_as_it_is(job, last):
            if not last.payload:
                raise ValueError("its stored message is damaged")
            return job.revision, last
        if job.withdraws:
            if not self._encoder.recognises(sent := jobs.sent_payload(db, job.withdraws)):
                raise ValueError("it withdraws a message of the destination's earlier format; correct that by hand")
            render = partial(self._encoder.withdraw, sent)
        else:
            entity = entities.get(job.external_id, LookupError(_NOTHING))
            if isinstance(entity, BaseException):
                raise ValueError(f"the emitter failed: {entity!r}")
            render = partial(self._encoder.encode, entity)
        series = digest(job.mapped_id, self._route.name, job.series, job.withdraws or job.patient_id)
        same_series = last and last.message_id == digest(series, job.revision)
        if last and same_series and render(Envelope(last.message_id, last.built_ms, series)) == last.payload:
            return job.revision, last
        message_id = digest(series, revision)
        return revision, Message(message_id, now_ms, None, render(Envelope(message_id, now_ms, series)))

    def _emit(self, db: Connection, due: Iterable[Job]) -> _Entities:
        store_errors: list[SqliteError] = []  # told apart here, since a plug-in may have a database of its own

        def records(external_ids: Iterable[str]) -> list[Record]:
            try:
                return read_records(db, external_ids)
            except SqliteError as error:
                store_errors.append(error)
                raise

        context = EmitterContext(self._route.config, records, self._route.catalogue, self._route.codes)
        by_kind: dict[str, list[str]] = {}
        for job in due:
            by_kind.setdefault(job.kind, []).append(job.external_id)
        entities: _Entities = {}
        for kind, external_ids in by_kind.items():
            emitter = self._emitters[_ENTITY_TYPES[kind]]
            try:
                entities |= {entity.external_id: entity for entity in emitter.batch(external_ids, context)}
            except plugins.CRASHES:
                entities |= {external_id: _emit_one(emitter, external_id, context) for external_id in external_ids}
        if store_errors:
            raise store_errors[0]
        return entities


def _emit_one(emitter: Emitter, external_id: str, context: EmitterContext) -> Entity | BaseException:
    try:
        entity: Entity | None = emitter.run(external_id, context)
        return entity if entity and entity.external_id == external_id else LookupError(_NOTHING)
    except plugins.CRASHES as error:
        return error
