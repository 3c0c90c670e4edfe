"""Every problem that the status report can list. A problem is something that needs a person.

To add one, yield it from `in_daemon` if only a running daemon knows of it, and otherwise from `in_figures`.
Problems are listed in the order in which they are yielded. Their text must hold no patient data.
"""

from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, NamedTuple

from adapter.core.text import counted
from adapter.core.times import DAY, MINUTE, SECOND, to_iso
from adapter.service.status import patients, rules
from adapter.service.status.model import DestinationStatus, DeviceStatus, StoreStatus
from adapter.store.queries import OPERATOR
from adapter.store.records import NO_PATIENT
from adapter.store.summary import Summary

if TYPE_CHECKING:
    from adapter.service.status.parts import DaemonParts

_MOST_NAMED = 3


class Problem(NamedTuple):
    text: str


def no_daemon(why: str) -> Problem:
    return Problem(f"{why}: no reading is being taken or sent")


def bad_configuration(mistake: str) -> Problem:
    return Problem(f"the daemon runs, but would not start again: {mistake}")


def in_daemon(daemon: "DaemonParts", summary: Summary, store_answers: bool, now_ms: int) -> Iterator[Problem]:
    """The problems that only a running daemon knows of."""
    if not daemon.is_started:
        yield no_daemon(f"the daemon runs, but waits for its store ({daemon.store.obstacle})")
    if daemon.reload_error:
        yield Problem(f"the configuration was not reloaded, and the earlier one still holds: {daemon.reload_error}")
    if daemon.clock.in_doubt:
        waits = ", and delivery waits for it" if daemon.clock.pauses_delivery else ""
        yield Problem(f"clock: it shows a time before the last run; set it{waits}")
    if daemon.adt and (adt := daemon.adt.report()).needs_person:
        yield Problem(f"ADT: {adt.cause}")
    if daemon.web_error:
        yield Problem(f"status page: {daemon.web_error}")
    for link in daemon.inputs.links.values():
        for cause, refused_ms in link.refused_ms.items():
            if now_ms - refused_ms < MINUTE:
                yield Problem(f"{link.name}: messages are refused: {cause}")
    yield from _unstored(daemon)
    yield from map(Problem, patients.devices_without_patient(daemon, summary))
    yield from map(Problem, rules.problems(daemon))
    if not store_answers:
        yield Problem("store: it does not answer")


def _unstored(daemon: "DaemonParts") -> Iterator[Problem]:
    for name, (count, _, _) in daemon.outbox.overflow.items():
        lost = counted(count, "message was", "messages were")
        yield Problem(f"destination {name}: {lost} lost while the store could not be written")
    if daemon.outbox.failed_writes:
        yield Problem(f"store: {counted(daemon.outbox.failed_writes, 'record')} could not be stored; see the log")


def in_figures(
    summary: Summary,
    store: StoreStatus,
    destinations: Mapping[str, DestinationStatus],
    devices: Mapping[str, DeviceStatus],
    zone: tzinfo,
) -> Iterator[Problem]:
    """The problems that follow from the report's own figures, whether or not the daemon runs."""
    if store.cause:
        yield Problem(f"store: {store.cause}")
    yield from _destinations(destinations, summary, is_safe=store.state == "ok")
    yield from _discards(summary, zone)
    yield from _devices(devices)
    yield from map(Problem, patients.doubts(summary))
    if summary.misplaced:
        went = f"{counted(summary.misplaced, 'message')} went, or may have gone, to the wrong patient"
        yield Problem(f"{went}: see `vitalgate patient misplaced`")


def _destinations(destinations: Mapping[str, DestinationStatus], summary: Summary, is_safe: bool) -> Iterator[Problem]:
    for name, it in destinations.items():
        queued, parked, held = (counted(n, "message is", "messages are") for n in (it.queued, it.parked, it.held))
        if it.needs_person:
            waiting = f"; {queued} queued{', and safe on disk' if is_safe else ''}" if it.queued else ""
            yield Problem(f"destination {name} is {it.state}: {it.cause}{waiting}")
        if it.parked:
            reason = summary.parked_for[name]
            yield Problem(f"destination {name}: {parked} parked ({reason}): see `vitalgate queue list`")
        if it.held:
            why = f"since {summary.held_for[name]}" if summary.held_for.get(name) else "for want of a patient"
            yield Problem(f"destination {name}: {held} held {why}: see `vitalgate patient assign`")


def _discards(summary: Summary, zone: tzinfo) -> Iterator[Problem]:
    for it in summary.discards:
        if it.age_ms < DAY and it.cause not in (OPERATOR, NO_PATIENT):
            first, last = (to_iso(ms // SECOND * SECOND, zone) for ms in (it.first_ms, it.last_ms))
            count = counted(it.count, "message was", "messages were")
            yield Problem(f"destination {it.destination}: {count} discarded ({it.cause}), from {first} to {last}")


def _devices(devices: Mapping[str, DeviceStatus]) -> Iterator[Problem]:
    """Devices that fail for the same cause, such as a broker that is down, make one problem."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for name, device in devices.items():
        if device.needs_person:
            by_cause.setdefault((device.state, device.cause), []).append(f"{name} at {device.bed}")
    for (state, cause), names in by_cause.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        if len(names) == 1:
            yield Problem(f"device {names[0]}: {state}: {cause}")
        else:
            yield Problem(f"{len(names)} devices: {state}: {cause} ({', '.join(names[:_MOST_NAMED])}{more})")
