"""Every problem that the status report can list. A problem is something that needs a person.

To add one, yield it from `in_daemon` if only a running daemon knows of it, and otherwise from `in_figures`.
Problems are listed in the order in which they are yielded. Their text says what is wrong; what to do is in `kinds`.
"""

from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.core.times import DAY, MINUTE, SECOND, to_iso
from adapter.service.status import patients
from adapter.service.status.kinds import Kind, Problem
from adapter.service.status.model import DestinationStatus, DeviceStatus, StoreStatus, device_at, first_few
from adapter.service.status.rules import RuleFindings
from adapter.store.queries import OPERATOR
from adapter.store.records import NO_PATIENT
from adapter.store.summary import Discards, Summary

if TYPE_CHECKING:
    from adapter.service.status.parts import DaemonParts

_BY_STORE_STATE = {
    "filling": Kind.DISK_FULL,
    "nearly full": Kind.DISK_FULL,
    "failing": Kind.STORE_FAILING,
    "damaged": Kind.STORE_DAMAGED,
}
_BY_DESTINATION_STATE = {
    "down": Kind.DESTINATION_DOWN,
    "rejecting": Kind.DESTINATION_REFUSING,
    "stalled": Kind.DESTINATION_STALLED,
    "not configured": Kind.DESTINATION_REMOVED,
    "waiting": Kind.PATIENT_UNKNOWN,
}
OF_A_DESTINATION = (*_BY_DESTINATION_STATE.values(), Kind.LOGIN_REFUSED, Kind.PARKED, Kind.HELD)
"""The kinds of problem that are about one destination, by its name."""
_BY_DEVICE_STATE = {
    "silent": Kind.DEVICE_SILENT,
    "garbled": Kind.DEVICE_GARBLED,
    "refused": Kind.WRONG_DEVICE,
    "no signal": Kind.NO_SIGNAL,
    "live": Kind.NO_SIGNAL,  # on some of its channels
    "clock fault": Kind.DEVICE_CLOCK,
}


def no_daemon(why: str, age_s: float | None = None) -> Problem:
    return Problem(Kind.DAEMON_DOWN, "", f"{why}: no reading is being taken or sent", age_s=age_s)


def bad_configuration(mistake: str, age_s: float) -> Problem:
    return Problem(Kind.CONFIGURATION, "file", f"the daemon runs, but would not start again: {mistake}", age_s=age_s)


def in_daemon(
    daemon: "DaemonParts", summary: Summary, rules: RuleFindings, store_answers: bool, now_ms: int
) -> Iterator[Problem]:
    """The problems that only a running daemon knows of."""
    if not daemon.is_started:
        yield no_daemon(f"the daemon runs, but waits for its store ({daemon.store.obstacle})")
    if error := daemon.reload_error:
        text = f"the configuration was not reloaded, and the earlier one still holds: {error}"
        yield Problem(Kind.CONFIGURATION, "reload", text, [error])
    if daemon.clock.in_doubt:
        waits = ", and delivery waits for it" if daemon.clock.pauses_delivery else ""
        yield Problem(Kind.BOX_CLOCK, "", f"clock: it shows a time before the last run{waits}")
    if daemon.adt and (adt := daemon.adt.report()).needs_person:
        yield Problem(Kind.ADT_FEED, "", f"ADT: {adt.cause}", [adt.cause])
    if daemon.web_error:
        yield Problem(Kind.STATUS_PAGE, "", f"status page: {daemon.web_error}", [daemon.web_error])
    for link in daemon.inputs.links.values():
        if causes := [cause for cause, refused_ms in link.refused_ms.items() if now_ms - refused_ms < MINUTE]:
            text = f"{link.name}: messages are refused: {'; '.join(causes)}"
            yield Problem(Kind.INPUT_REFUSED, link.name, text, causes)
    yield from _unstored(daemon)
    yield from patients.devices_without_patient(daemon, summary)
    yield from rules.problems()
    if not store_answers:
        yield Problem(Kind.STORE_FAILING, "no-answer", "store: it does not answer")


def _unstored(daemon: "DaemonParts") -> Iterator[Problem]:
    for name, (count, _, _) in daemon.outbox.overflow.items():
        lost = f"{counted(count, 'message was', 'messages were')} lost while the store could not be written"
        yield Problem(Kind.DATA_LOST, f"{name}:unstored", f"destination {name}: {lost}", number=count)
    if count := daemon.outbox.failed_writes:
        text = f"store: {counted(count, 'record')} could not be stored; the log says why"
        yield Problem(Kind.DATA_LOST, "", text, number=count)


def in_figures(
    summary: Summary,
    store: StoreStatus,
    destinations: Mapping[str, DestinationStatus],
    devices: Mapping[str, DeviceStatus],
    zone: tzinfo,
) -> Iterator[Problem]:
    """The problems that follow from the report's own figures, whether or not the daemon runs."""
    if summary.misplaced:
        went = f"{counted(summary.misplaced, 'message')} went, or may have gone, to the wrong patient"
        yield Problem(Kind.WRONG_PATIENT, "", went, number=summary.misplaced)
    if store.cause:
        facts = store.state, summary.last_salvage
        yield Problem(_BY_STORE_STATE[store.state], "", f"store: {store.cause}", facts)
    yield from _destinations(destinations, summary, is_safe=store.state == "ok")
    yield from _discards(summary, zone)
    yield from patients.doubts(summary, devices)
    yield from _links(devices)
    yield from _devices(devices)


def _destinations(destinations: Mapping[str, DestinationStatus], summary: Summary, is_safe: bool) -> Iterator[Problem]:
    for name, it in destinations.items():
        queued, parked, held = (counted(n, "message is", "messages are") for n in (it.queued, it.parked, it.held))
        if it.needs_person:
            waiting = f"; {queued} queued{', and safe on disk' if is_safe else ''}" if it.queued else ""
            text = f"destination {name} is {it.state}: {it.cause}{waiting}"
            yield Problem(_destination_kind(it), name, text, [it.outage_code or it.state])
        if it.parked:
            reason, source = summary.parked_for[name]
            text = f"destination {name}: {parked} parked, {'the latest ' * (it.parked > 1)}from {source} ({reason})"
            yield Problem(Kind.PARKED, name, text, number=it.parked)
        if it.held:  # their count grows with each reading, and so is no change
            why = f"since {summary.held_for[name]}" if summary.held_for.get(name) else "for want of a patient"
            yield Problem(
                Kind.HELD, name, f"destination {name}: {held} held{', the latest' * (it.held > 1)} {why}", [why]
            )


def _destination_kind(destination: DestinationStatus) -> Kind:
    """An outage in which the receiver answers is no fault of the network."""
    if destination.login_refused:
        return Kind.LOGIN_REFUSED
    if destination.outage_code:
        return Kind.DESTINATION_REFUSING
    return _BY_DESTINATION_STATE[destination.state]


def _discards(summary: Summary, zone: tzinfo) -> Iterator[Problem]:
    recent: dict[tuple[str, str], list[Discards]] = {}
    for it in summary.discards:
        if it.age_ms < DAY and it.cause not in (OPERATOR, NO_PATIENT):
            recent.setdefault((it.destination, it.cause), []).append(it)
    for (name, cause), days in recent.items():
        ends = min(day.first_ms for day in days), max(day.last_ms for day in days)
        first, last = (to_iso(ms // SECOND * SECOND, zone) for ms in ends)
        count = sum(day.count for day in days)
        text = f"{counted(count, 'message was', 'messages were')} discarded ({cause}), from {first} to {last}"
        yield Problem(Kind.DATA_LOST, f"{name}:{cause}", f"destination {name}: {text}", number=count)


def _links(devices: Mapping[str, DeviceStatus]) -> Iterator[Problem]:
    """The devices behind one link that is down, such as a broker, make one problem."""
    by_link: dict[str, dict[str, DeviceStatus]] = {}
    for name, device in devices.items():
        if device.needs_person and device.state == "down":
            by_link.setdefault(device.link, {})[name] = device
    for link, behind in by_link.items():
        names = first_few([device_at(name, device.bed) for name, device in behind.items()])
        cause = "; ".join(dict.fromkeys(device.cause for device in behind.values()))
        one, many = f"device {names}: down: {cause}", f"{len(behind)} devices: down: {cause} ({names})"
        yield Problem(Kind.LINK_DOWN, link, one if len(behind) == 1 else many, list(behind), devices=list(behind))


def _devices(devices: Mapping[str, DeviceStatus]) -> Iterator[Problem]:
    for name, device in devices.items():
        if device.needs_person and device.state != "down":
            kind, is_live = _BY_DEVICE_STATE[device.state], device.state == "live"
            text = f"device {device_at(name, device.bed)}: {'' if is_live else f'{device.state}: '}{device.cause}"
            facts = [device.bed, *(device.missing if is_live else [device.state])]
            began_with_last_reading = device.state in ("silent", "no signal")
            age_s = device.last_reading_age_s if began_with_last_reading else None
            yield Problem(kind, name, text, facts, devices=[name], age_s=age_s)
