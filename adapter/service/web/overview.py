"""Makes the JSON that the page polls: what every view shows beside the beds, and the ward's tiles."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from msgspec import Raw, json

from adapter.core.times import SECOND, to_ms
from adapter.service.status.model import ProblemStatus
from adapter.service.status.trends import SLOT_MS
from adapter.service.status.turns import in_turns
from adapter.service.web.labels import labels
from adapter.service.web.snapshot import Snapshot, urgency
from adapter.service.web.tiles import shown_event, tile

MOST_TILES_WITH_TRENDS = 30
MOST_LISTED = 100
"""Of problems, and of each kind of event. The page says how many more there are."""


async def ward_view(snapshot: Snapshot, unit: str | None) -> dict[str, Any]:
    """The view of all beds, or of one unit's."""
    places = [place for place in snapshot.places.values() if unit in (None, place.unit)]
    with_trends = len(places) <= MOST_TILES_WITH_TRENDS
    # Encoded in their turns: encoding, and later freeing, a large ward's tiles at once would hold up events.
    tiles = [Raw(json.encode(tile(snapshot, place, with_trends))) async for place in in_turns(places)]
    return await overview(snapshot, unit) | {"tiles": tiles, "has_trends": with_trends}


async def overview(snapshot: Snapshot, unit: str | None = None) -> dict[str, Any]:
    """The verdict and all that needs a look. Only the lists of events are limited to the unit."""
    report = snapshot.report
    units: defaultdict[str, Counter[str]] = defaultdict(Counter)
    events = []
    async for place in in_turns(snapshot.places.values()):
        counts = units[place.unit]
        for event in place.open_events:
            counts[event.priority] += not event.technical
            if unit in (None, place.unit):
                events.append((place, event))
    events.sort(key=lambda it: urgency(it[1]))
    patient, technical = [it for it in events if not it[1].technical], [it for it in events if it[1].technical]
    return {
        "facility": snapshot.site.config.facility,
        "now": snapshot.time_text(snapshot.clock.wall_ms()),
        "level": report.level,
        "headline": report.headline,
        "problems": [_problem(snapshot, problem) for problem in report.problem_details[:MOST_LISTED]],
        "problem_count": len(report.problem_details),
        "notes": report.notes,
        "units": units,
        "events": [
            (place.name, shown_event(snapshot, event, snapshot.readings(place)))
            async for place, event in in_turns(patient[:MOST_LISTED])
        ],
        "event_count": len(patient),
        "technical_events": [(place.name, it.priority, it.text) for place, it in technical[:MOST_LISTED]],
        "technical_event_count": len(technical),
        "destinations": report.destinations,
        "store": report.store,
        "brokers": report.brokers,
        "adt": report.adt,
        "device_states": Counter(device.state for device in report.devices.values()),
        "device_levels": sorted({device.level for device in report.devices.values()}),
        "labels": labels(snapshot.site.catalogue),
        "scores": snapshot.scores,
        "slot_s": SLOT_MS // SECOND,
    }


def _problem(snapshot: Snapshot, problem: ProblemStatus) -> dict[str, Any]:
    since_ms, given = _to_ms(problem.since) if problem.since else None, problem.acknowledged
    return {
        "key": problem.key,
        "text": problem.text,
        "since": None if since_ms is None else snapshot.time_text(since_ms),
        "age_s": None if since_ms is None else (snapshot.clock.wall_ms() - since_ms) // SECOND,
        "next_step": problem.next_step,
        "command": problem.command,
        "runbook": problem.runbook,
        "acknowledged": given and f"{given.user}, until {snapshot.time_text(_to_ms(given.until))}: {given.reason}",
    }


def _to_ms(iso: str) -> int:
    return to_ms(datetime.fromisoformat(iso))
