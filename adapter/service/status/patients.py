"""What the status report says about whose readings are. None of it names a patient."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.core.times import MINUTE
from adapter.patients.subjects import device_of
from adapter.pipeline.device import DeviceState
from adapter.pipeline.subject import LATEST_MS
from adapter.service.status.kinds import Kind, Problem
from adapter.service.status.model import DeviceStatus, device_at, first_few
from adapter.store.summary import Summary

if TYPE_CHECKING:
    from adapter.pipeline.placement import Placement
    from adapter.service.status.parts import DaemonParts

NO_PATIENT_LIMIT_MS = 5 * MINUTE
_RECENT_MS = 15 * MINUTE
_CAUSES = {
    "bed": "nobody is assigned to the bed",
    "association": "it is attached to nobody",
    "reading": "none is named",
}


def doubts(summary: Summary, devices: Mapping[str, DeviceStatus]) -> Iterator[Problem]:
    for subject, cause in summary.conflicts.items():
        if device := device_of(subject):
            text = f"device {device} is unassigned: {cause}, so it is in doubt"
            yield Problem(Kind.DEVICE_IN_DOUBT, device, text, [cause], devices=[device])
        else:
            text = f"bed {subject} is unassigned: {cause}, so it is in doubt"
            at_bed = [name for name, it in devices.items() if it.bed == subject]
            yield Problem(Kind.BED_IN_DOUBT, subject, text, [cause], devices=at_bed)


def is_unused(device: DeviceState, summary: Summary, wall_ms: int, placement: "Placement") -> bool:
    """Whether nobody is on the device. Where no patient was ever recorded, an empty bed proves nothing."""
    if device.config.patient_from == "reading":
        return not device.silent_after_ms  # a spot check waits between its patients
    if not summary.uses_patients or device.subject.key in summary.conflicts:
        return False
    return not placement.patient_of(device, wall_ms) and not placement.patient_of(device, LATEST_MS)


def devices_without_patient(daemon: "DaemonParts", summary: Summary) -> Iterator[Problem]:
    """A site that charts by bed alone has no patients, and that is no problem."""
    config = daemon.site.config
    withholds = any(each.unassigned != "send" for each in config.destinations.values())
    follows = any(each.patient_from != "bed" for each in config.devices.values())
    if not (summary.uses_patients or config.patients.adt_listen or withholds or follows):
        return
    for patient_from, cause in _CAUSES.items():
        beds = {
            device.name: device.bed
            for device in daemon.pipeline.devices.values()
            if device.config.patient_from == patient_from and device.subject.key not in summary.conflicts
            if _has_long_had_no_patient(daemon, device)
        }
        if beds:
            which = f"{counted(len(beds), 'device has', 'devices have')} given readings with no patient"
            text = f"{which} for over five minutes ({first_few([device_at(*it) for it in beds.items()])}): {cause}"
            yield Problem(Kind.NO_PATIENT, patient_from, text, list(beds), devices=list(beds))


def notes(daemon: "DaemonParts") -> Iterator[str]:
    """Warnings about what is charted all the same."""
    placement, whereabouts = daemon.pipeline.placement, daemon.pipeline.ward.whereabouts
    for device in daemon.pipeline.devices.values():
        evidence = device.evidence
        if evidence.named and evidence.check == "known" and evidence.patient_from != "reading":
            key = whereabouts.key_of(evidence.named)
            if (
                _is_recent(daemon, device)
                and not whereabouts.knows(key)
                and placement.patient_of(device, device.latest_ms)
            ):
                yield f"warning: device {device.name} names an id that nobody knows; the history's patient is charted"
    if daemon.adt and (count := daemon.adt.report().counts["not_production"]):
        yield f"ADT: {counted(count, 'message was', 'messages were')} not applied, as MSH-11 marks a test"


def _has_long_had_no_patient(daemon: "DaemonParts", device: DeviceState) -> bool:
    since_ms = device.unassigned_since_ms
    if (
        since_ms is None
        or device.unassigned_until_ms - since_ms < NO_PATIENT_LIMIT_MS
        or not _is_recent(daemon, device)
    ):
        return False
    times = device.unassigned_until_ms, daemon.clock.wall_ms()
    return not any(daemon.pipeline.placement.patient_of(device, time_ms) for time_ms in times)


def _is_recent(daemon: "DaemonParts", device: DeviceState) -> bool:
    return device.good_ms is not None and daemon.clock.monotonic_ms() - device.good_ms < _RECENT_MS
