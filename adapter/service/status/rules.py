"""What the status report says of rules that fail or cannot fire."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adapter.core.text import counted
from adapter.service.status.kinds import Kind, Problem
from adapter.service.status.model import first_few

if TYPE_CHECKING:
    from adapter.pipeline.device import DeviceState


class RuleFindings:
    """It is given one device at a time, since looking at a whole ward's rules at once would hold up an event."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self._too_slow: dict[str, dict[str, str]] = {}
        """By rule, and then by bed or by device where there is none, the cause."""
        self._lacking: dict[tuple[tuple[str, ...], tuple[str, ...]], set[str]] = {}
        """By rules and the channels that they lack, the beds or devices."""

    def add(self, device: "DeviceState") -> None:
        """Look at the rules of a device's subject, if the device has reported on it."""
        if not device.samples or not (watch := device.subject.watch):
            return
        place = device.subject.bed or device.name
        self._faults |= watch.faults
        for rule, cause in watch.too_slow.items():
            self._too_slow.setdefault(rule, {})[place] = cause
        if lacking := watch.lacking:
            channels = tuple(sorted({channel for channels in lacking.values() for channel in channels}))
            self._lacking.setdefault((tuple(lacking), channels), set()).add(place)

    def problems(self) -> Iterator[Problem]:
        for rule, cause in sorted(self._faults.items()):
            yield Problem(Kind.RULE_FAILING, rule, f"rule {rule}: its function fails with {cause}", [cause])
        for rule, causes in self._too_slow.items():
            text = f"rule {rule} cannot fire at {first_few(sorted(causes))}: {next(iter(causes.values()))}"
            yield Problem(Kind.RULE_CANNOT_FIRE, rule, text, list(causes))

    def notes(self) -> Iterator[str]:
        """A rule without its channels needs nobody, since not every patient has an arterial line or a capnograph."""
        for (rules, channels), where in self._lacking.items():
            count = counted(len(rules), "rule")
            yield f"{first_few(sorted(where))}: without {', '.join(channels)}, {count} cannot fire: {', '.join(rules)}"
