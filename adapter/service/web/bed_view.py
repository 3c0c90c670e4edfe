"""Makes the JSON of one place's own view. All of it is about the patient who is there now."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from adapter.core.model import RANK, Event, Value
from adapter.core.threads import in_thread
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.patients.subjects import device_of, patient_subject
from adapter.pipeline.subject import Occupancy, Subject, occupancy_at
from adapter.service.status.event_log import EventLog
from adapter.service.web.labels import name_of, unit_of
from adapter.service.web.snapshot import Place, Snapshot
from adapter.service.web.tiles import tile
from adapter.service.web.values import Candidate, ShownValue, best_of, part_text, text_of
from adapter.store import outcomes
from adapter.store.database import Store, StoreError
from adapter.store.records import decode_body, event_id, strip_id

T = TypeVar("T")

_MOST_EPISODES = _MOST_RECORDS = 15
_STORE_TIMEOUT_S = 1


class BedView:
    def __init__(self, snapshot: Snapshot, place: Place, event_log: EventLog, store: Store) -> None:
        self._snapshot, self._place, self._store = snapshot, place, store
        self._subject = subject = place.subject or Subject(place.bed, place.bed, ())
        self._occupancy: Occupancy = (
            subject.occupancy if subject.watch else occupancy_at(subject.stays, snapshot.clock.wall_ms())
        )
        episodes = event_log.episodes(subject, self._occupancy.since_ms)
        self._episodes = sorted(episodes, key=_episode_order)[:_MOST_EPISODES]

    async def describe(self) -> dict[str, Any]:
        snapshot, place = self._snapshot, self._place
        readings = snapshot.readings(place)
        devices = sorted({*place.devices, *(it.device for it in readings)})
        view = {
            "tile": tile(snapshot, place, with_trends=False),
            "unit": place.unit,
            "has_patient": bool(self._occupancy.patient_id if place.bed else self._is_patient),
            "devices": [self._device(name, readings) for name in devices],
            "scores": self._scores(readings),
            "keeps_strips": any(route.config.waveforms for route in snapshot.site.routes.values()),
        }
        ids = [name for events in self._episodes for it in events for name in (event_id(it), strip_id(it))]
        stored, records = await asyncio.gather(_answer(self._store.call(outcomes.outcomes_of, ids)), self._records())
        episodes = [self._episode(events, stored or {}) for events in self._episodes]
        return view | {"episodes": episodes, "records": records}

    async def strip(self, rule: str, time_ms: str) -> list[dict[str, Any]] | None:
        """The waves that go with one of the view's events; None if there are none."""
        events = (it for events in self._episodes for it in events if it.phase != "end")
        event = next((it for it in events if (it.rule, str(it.time_ms)) == (rule, time_ms)), None)
        stored = await _answer(self._store.call(outcomes.stored_body, strip_id(event))) if event else None
        if not event or not stored:
            return None
        catalogue = self._snapshot.site.catalogue
        return [
            {
                "label": catalogue[wave.channel].label if wave.channel in catalogue else wave.channel,
                "unit": unit_of(catalogue[wave.channel]) if wave.channel in catalogue else "",
                "start_s": (wave.start_ms - event.time_ms) / SECOND,
                "rate_hz": wave.rate_hz,
                "resolution": wave.resolution,
                "counts": wave.counts,
            }
            for wave in (await in_thread(decode_body, stored)).waves
        ]

    @property
    def _is_patient(self) -> bool:
        return bool(self._place.subject and not self._place.bed and not device_of(self._subject.key))

    def _device(self, name: str, readings: Sequence[Candidate]) -> dict[str, Any]:
        snapshot = self._snapshot
        own = best_of((it for it in readings if it.device == name and it.name not in snapshot.scores), ())
        values = [it.shown(snapshot.clock.wall_ms()) for it in own.values()]
        return {"name": name, "status": self._place.devices.get(name), "values": values}

    def _scores(self, readings: Sequence[Candidate]) -> list[dict[str, Any]]:
        snapshot = self._snapshot
        best = best_of(readings, snapshot.scores)
        return [
            {
                "value": best[score.name].shown(snapshot.clock.wall_ms()),
                "words": score.describe(values := best[score.name].reading.frame.valid),
                "spo2_scale": values.get(f"{score.name}_spo2_scale"),
            }
            for score in snapshot.site.scores
            if score.name in best
        ]

    def _episode(self, events: Sequence[Event], stored: Mapping[str, list[outcomes.Outcome]]) -> dict[str, Any]:
        first, last = events[0], events[-1]
        until_ms = last.time_ms if last.phase == "end" else self._snapshot.clock.wall_ms()
        return {
            "rule": first.rule,
            "text": last.text,
            "priority": last.priority,
            "is_technical": first.technical,
            "is_open": last.phase != "end",
            "length_s": max(0, until_ms - first.started_ms) // SECOND,
            "events": [
                {
                    "phase": event.phase,
                    "time_ms": event.time_ms,
                    "time": self._snapshot.time_text(event.time_ms),
                    "reason": event.reason,
                    "values": self._values(event.values),
                    "outcomes": stored.get(event_id(event), []),
                    "has_strip": strip_id(event) in stored,
                }
                for event in events
            ],
        }

    async def _records(self) -> list[dict[str, Any]] | None:
        """The latest records, newest first; None if the store does not answer."""
        place, subject = self._place, self._subject
        since_ms, until_ms, _ = self._occupancy
        if place.bed:
            calls = [self._store.call(outcomes.latest_at_bed, place.bed, since_ms, until_ms)]
        else:  # once a trolley has moved on, its latest records are other patients'
            until_ms = FOREVER if place.devices else min(subject.seen_ms + MINUTE, FOREVER)
            devices = place.devices or {event.device for event in place.open_events}
            calls = [self._store.call(outcomes.latest_of_device, name, since_ms, until_ms) for name in devices]
        if (found := await _answer(asyncio.gather(*calls))) is None:
            return None
        records = sorted((it for each in found for it in each if self._is_own(it)), key=lambda it: -it.time_ms)
        return [self._record(record) for record in records[:_MOST_RECORDS]]

    def _is_own(self, record: outcomes.RecentRecord) -> bool:
        """Whether a record is of the present patient, or of nobody. A trolley's records are of many patients."""
        if record.patient_id is None or record.patient_id == self._occupancy.patient_id:
            return True
        return patient_subject(record.patient_id) == self._subject.key

    def _record(self, record: outcomes.RecentRecord) -> dict[str, Any]:
        body, what = record.body, "Strip"
        if body:
            what = f"{body.event.text}: {body.event.phase}" if body.event else ""
        return {
            "time_ms": record.time_ms,
            "time": self._snapshot.time_text(record.time_ms),
            "device": record.device,
            "has_patient": record.patient_id is not None,
            "what": what,
            "values": self._values(body.values) if body else [],
            "outcomes": record.outcomes,
        }

    def _values(self, values: Mapping[str, Value]) -> list[ShownValue]:
        """Stored values, with the parts of a pressure together if they are all there."""
        shown = {}
        for channel in filter(None, map(self._snapshot.site.catalogue.get, values)):
            if channel.panel and values.keys() >= set(channel.panel.channels[:2]):
                shown[name_of(channel)] = text_of(channel, values)
            elif channel.kind != "waveform":
                shown[channel.name] = part_text(channel, values[channel.name])
        return [ShownValue(name, text) for name, text in shown.items()]


def _episode_order(events: Sequence[Event]) -> tuple[bool, bool, int, int]:
    """Open episodes come first, by priority, and then those that have ended, the latest first."""
    last = events[-1]
    has_ended = last.phase == "end"
    return has_ended, last.technical, 0 if has_ended else -RANK[last.priority], -last.started_ms


async def _answer(call: asyncio.Future[T]) -> T | None:
    """The store's answer, or None if it fails or is busy. The present values must be shown all the same."""
    try:
        return await asyncio.wait_for(call, _STORE_TIMEOUT_S)
    except (TimeoutError, StoreError):
        return None
