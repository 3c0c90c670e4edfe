"""The one judgement: the level of each device and destination, and from those the level and headline of the whole."""

from collections.abc import Mapping, Sequence

from adapter.core.text import counted
from adapter.service.status.model import NEEDS_ATTENTION, DestinationStatus, DeviceStatus, Level, ProblemStatus
from adapter.service.status.problems import OF_A_DESTINATION


def set_levels(
    devices: Mapping[str, DeviceStatus],
    destinations: Mapping[str, DestinationStatus],
    problems: Sequence[ProblemStatus],
) -> None:
    """A part whose problems are all acknowledged needs nobody, but it is not "ok" either."""
    named = {name for problem in problems for name in problem.devices}
    urgent = {name for problem in problems if not problem.acknowledged for name in problem.devices}
    for name, device in devices.items():
        device.needs_person &= name in urgent
        if name in named:
            device.level = "attention" if name in urgent else "partial"
        elif device.state == "idle":
            device.level = "idle"
        else:
            device.level = "ok" if device.state == "live" and not device.cause else "partial"
    urgent_keys = {problem.key for problem in problems if not problem.acknowledged}
    for name, it in destinations.items():
        is_urgent = any(f"{kind.runbook}:{name}" in urgent_keys for kind in OF_A_DESTINATION)
        it.needs_person &= is_urgent
        is_well = it.is_up and not (it.parked or it.held)
        it.level = "attention" if is_urgent else "ok" if is_well else "partial"


def verdict(
    devices: Mapping[str, DeviceStatus],
    destinations: Mapping[str, DestinationStatus],
    problems: Sequence[ProblemStatus],
) -> tuple[Level, str]:
    """Choose the level and the headline. Finding no problem is not enough for "ok": readings must be seen to flow."""
    if any(not problem.acknowledged for problem in problems):
        return "attention", NEEDS_ATTENTION
    if problems:
        return "partial", f"Nothing new, but {counted(len(problems), 'problem is', 'problems are')} acknowledged"
    if not devices or not destinations:
        return "partial", f"Nothing is charted: no {'destination' if devices else 'device'} is configured"
    if unsure := [device for device in devices.values() if device.level == "partial"]:
        if all(device.state == "waiting" for device in unsure):
            return "partial", f"Not known yet: waiting for the first readings of {counted(len(unsure), 'device')}"
        return "partial", f"Readings are missing from {counted(len(unsure), 'device')}"
    if unreached := [name for name, destination in destinations.items() if not destination.is_up]:
        return "partial", f"Not known yet: still connecting to {', '.join(unreached)}"
    idle = sum(device.level == "idle" for device in devices.values())
    if idle == len(devices):
        return "partial", "No fault found, and every device is idle"
    return "ok", f"OK: every device {'in use ' if idle else ''}is live, and no data is at risk"
