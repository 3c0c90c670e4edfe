"""What the status report says of rules that fail or cannot fire."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.rules.watch import BedWatch

if TYPE_CHECKING:
    from adapter.service.status.parts import DaemonParts

_MOST_NAMED = 3


def problems(daemon: "DaemonParts") -> Iterator[str]:
    watches = _watches(daemon)
    for rule, cause in sorted({item for watch in watches.values() for item in watch.faults.items()}):
        yield f"rule {rule}: its function fails with {cause}"
    slow: dict[str, dict[str, str]] = {}
    for place, watch in watches.items():
        for rule, cause in watch.too_slow.items():
            slow.setdefault(rule, {})[place] = cause
    for rule, causes in slow.items():
        yield f"rule {rule} cannot fire at {_listed(causes)}: {next(iter(causes.values()))}"


def notes(daemon: "DaemonParts") -> Iterator[str]:
    """A rule without its channels needs nobody, since not every patient has an arterial line or a capnograph."""
    places: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for place, watch in _watches(daemon).items():
        if lacking := watch.lacking:
            channels = tuple(sorted({channel for channels in lacking.values() for channel in channels}))
            places.setdefault((tuple(lacking), channels), []).append(place)
    for (rules, channels), where in places.items():
        count = counted(len(rules), "rule")
        yield f"{_listed(where)}: without {', '.join(channels)}, {count} cannot fire: {', '.join(rules)}"


def _watches(daemon: "DaemonParts") -> dict[str, BedWatch]:
    """By bed, or by device where there is none, the watches of the subjects that a device has reported on."""
    devices = [device for device in daemon.pipeline.devices.values() if device.samples]
    return {device.subject.bed or device.name: device.subject.watch for device in devices if device.subject.watch}


def _listed(places: Iterable[str]) -> str:
    names = sorted(places)
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")
