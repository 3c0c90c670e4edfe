"""Splits a record of several devices, as `group_by` makes them, if those turn out to have had different patients."""

from collections.abc import Iterable
from sqlite3 import Connection

from msgspec.structs import replace

from adapter.patients.attribution import DEVICES_DISAGREE
from adapter.store.jobs import Job
from adapter.store.records import Publication, Unassigned, decode_body, publish_part
from adapter.store.states import Trigger, transition


def split(db: Connection, taken: Iterable[Job], destination: str, unassigned: Unassigned, facility: str) -> bool:
    """Replace each such job with one for each of its devices. True if there was any.

    This is done as the job is about to leave, so values that were delivered go again only once they are retracted.
    """
    mixed = [job for job in taken if job.hold == DEVICES_DISAGREE and not job.withdraws]
    for job in mixed:
        body = decode_body(job.body)
        query = "SELECT patient_time_ms, by_gateway FROM records WHERE external_id = ?"
        patient_time_ms, by_gateway = db.execute(query, (job.external_id,)).fetchone()
        # After a retraction, a receiver that files by bed would put what has no patient back into the wrong chart.
        destinations = {destination: "hold" if job.series else unassigned}
        for device, values in body.values_by_device(job.device).items():
            earliest_ms, last_ms = body.sample_times.get(device, (body.earliest_ms, patient_time_ms))
            sources = {channel: body.sources[channel] for channel in values}
            own = replace(body, values=values, sources=sources, earliest_ms=earliest_ms, sample_times={})
            own.evidence = {device: body.evidence[device]}
            own.describe(next(iter(sources.values())))
            part = Publication(device, job.bed, job.time_ms, last_ms, bool(by_gateway), own, destinations)
            publish_part(db, part, facility)
        transition(db, Trigger.DISCARD, "id = ?", (job.id,), reason=DEVICES_DISAGREE)  # not counted: nothing is lost
    return bool(mixed)
