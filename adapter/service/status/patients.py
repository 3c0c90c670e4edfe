"""What the status report says about whose readings are. None of it names a patient."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.core.times import MINUTE
from adapter.patients.subjects import device_of
from adapter.pipeline.device import DeviceState
from adapter.store.summary import Summary

if TYPE_CHECKING:
    from adapter.service.status.parts import DaemonParts

NO_PATIENT_LIMIT_MS = 5 * MINUTE
_RECENT_MS = 15 * MINUTE
_MOST_NAMED = 3
_REMEDIES = {
    "bed": "`vitalgate patient assign BED ID --since TIME` says whose they are",
    "association": "`vitalgate patient attach DEVICE ID --since TIME` says whose they are",
    "reading": "its readings name nobody: scan the wristband first, or check the driver's options",
}


def doubts(summary: Summary) -> Iterator[str]:
    for subject, cause in summary.conflicts.items():
        if device := device_of(subject):
            what, commands = f"device {device}", f"`vitalgate patient attach '{device}' ID --since TIME` or `detach`"
        else:
            what, commands = f"bed {subject}", f"`vitalgate patient assign '{subject}' ID --since TIME` or `release`"
        yield f"{what} is unassigned: {cause}. It is in doubt until {commands} settles it"


def devices_without_patient(daemon: "DaemonParts", summary: Summary) -> Iterator[str]:
    """A site that charts by bed alone has no patients, and that is no problem."""
    config = daemon.site.config
    withholds = any(each.unassigned != "send" for each in config.destinations.values())
    follows = any(each.patient_from != "bed" for each in config.devices.values())
    if not (summary.uses_patients or config.patients.adt_listen or withholds or follows):
        return
    for patient_from, remedy in _REMEDIES.items():
        names = [
            device.name + (f" at {device.bed}" if device.bed else "")
            for device in daemon.pipeline.devices.values()
            if device.config.patient_from == patient_from and device.subject.key not in summary.conflicts
            if _has_long_had_no_patient(daemon, device)
        ]
        if names:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            which = f"{counted(len(names), 'device has', 'devices have')} given readings with no patient"
            yield f"{which} for over five minutes ({', '.join(names[:_MOST_NAMED])}{more}); {remedy}"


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
