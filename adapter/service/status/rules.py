"""What the status report says of rules that fail or cannot fire."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.rules.watch import BedWatch
from adapter.service.status.kinds import Kind, Problem
from adapter.service.status.model import first_few

if TYPE_CHECKING:
    from adapter.service.status.parts import DaemonParts


def problems(daemon: "DaemonParts") -> Iterator[Problem]:
    watches = _watches(daemon)
    for rule, cause in dict(sorted(item for watch in watches.values() for item in watch.faults.items())).items():
        yield Problem(Kind.RULE_FAILING, rule, f"rule {rule}: its function fails with {cause}", [cause])
    slow: dict[str, dict[str, str]] = {}
    for place, watch in watches.items():
        for rule, cause in watch.too_slow.items():
            slow.setdefault(rule, {})[place] = cause
    for rule, causes in slow.items():
        text = f"rule {rule} cannot fire at {first_few(sorted(causes))}: {next(iter(causes.values()))}"
        yield Problem(Kind.RULE_CANNOT_FIRE, rule, text, list(causes))


def notes(daemon: "DaemonParts") -> Iterator[str]:
    """A rule without its channels needs nobody, since not every patient has an arterial line or a capnograph."""
    places: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for place, watch in _watches(daemon).items():
        if lacking := watch.lacking:
            channels = tuple(sorted({channel for channels in lacking.values() for channel in channels}))
            places.setdefault((tuple(lacking), channels), []).append(place)
    for (rules, channels), where in places.items():
        count = counted(len(rules), "rule")
        yield f"{first_few(sorted(where))}: without {', '.join(channels)}, {count} cannot fire: {', '.join(rules)}"


def _watches(daemon: "DaemonParts") -> dict[str, BedWatch]:
    """By bed, or by device where there is none, the watches of the subjects that a device has reported on."""
    devices = [device for device in daemon.pipeline.devices.values() if device.samples]
    return {device.subject.bed or device.name: device.subject.watch for device in devices if device.subject.watch}
