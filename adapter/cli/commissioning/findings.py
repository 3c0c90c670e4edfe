"""Sums up what a device sent: how far its data got, and what to check at the place where it stopped."""

from collections import Counter
from collections.abc import Sequence

from adapter.cli.commissioning.watch import LinkState, Sighting
from adapter.core.catalogue import Catalogue
from adapter.core.units import find_unit
from adapter.driver import Fault, Readings, Waveform
from adapter.links.settings import Device
from adapter.pipeline.intake.values import UNIT_REFUSED, Normaliser
from adapter.rules.rule import Rule
from adapter.rules.scores.score import Score
from adapter.rules.unused import unused_channels


class Findings:
    def __init__(
        self, device: Device, catalogue: Catalogue, rules: Sequence[Rule], scores: Sequence[Score] = ()
    ) -> None:
        self._device, self._catalogue, self._rules, self._scores = device, catalogue, rules, scores
        self._faults: Counter[str] = Counter()
        self._normaliser = Normaliser(catalogue, device.rename, self._faults)
        self._problem = "it did not open in time"
        self._bytes = self._frames = 0
        self._notes: set[str] = set()
        self.channels: set[str] = set()
        """Those that had a value which intake would accept."""

    def add(self, sighting: Sighting) -> None:
        match sighting:
            case LinkState(problem):
                self._problem = problem
            case bytes():
                self._bytes += len(sighting)
            case Fault(cause):
                self._faults[cause] += 1
            case Readings(demo=True) | Waveform(demo=True):
                self._frames += 1
                self._notes.add("demo mode")
            case Readings(values, units, note=note):
                self._frames += 1
                self._notes.add(note)
                accepted = self._normaliser.normalise(values, units)
                self.channels |= {channel for channel, value in accepted.items() if value is not None}
            case Waveform():
                self._frames += 1
                self._add_waveform(sighting)
            case _:
                self._frames += 1

    def _add_waveform(self, waveform: Waveform) -> None:
        channel = self._normaliser.channel(waveform.channel)
        if not channel or channel.kind != "waveform" or all(sample is None for sample in waveform.samples):
            return
        unit = channel.unit if waveform.unit is None else find_unit(waveform.unit)
        if unit and unit.converts_to(channel.unit):
            self.channels.add(channel.name)
        else:
            self._normaliser.refuse(channel.name, UNIT_REFUSED)

    def summary(self) -> list[str]:
        lines = [f"{self._bytes} bytes, {self._frames} reports"]
        lines += [f"Skipped {count} times: {cause}" for cause, count in self._faults.most_common()]
        return [*lines, *self.channel_notes(), self._verdict()]

    def channel_notes(self) -> list[str]:
        """What went to no channel, and what went to one that nothing watches."""
        notes = {
            "Not in the catalogue, so not charted": sorted(self._normaliser.unmapped),
            "Used by no rule or vital-signs code": unused_channels(
                self.channels, self._catalogue, self._rules, self._scores
            ),
        }
        return [f"{note}: {', '.join(names)}" for note, names in notes.items() if names]

    def _verdict(self) -> str:
        device, line = self._device, self._device.line
        is_serial = not device.scheme_traits.is_network or device.scheme == "rfc2217"
        if self.channels:
            return f"Working: {', '.join(sorted(self.channels))}"
        if self._frames:
            said = "; ".join(sorted(filter(None, self._notes)))
            advice = f"The device says: {said}." if said else "Is a probe off, or no patient connected?"
            return f"Frames, but no valid values: the link works. {advice}"
        if self._bytes:
            settings = f"{line.baud} baud, {line.bits} bits, parity {line.parity}"
            suspect = f"the baud rate and parity (now {settings})" if is_serial else "the options, and any baud rate"
            return f"Bytes, but no valid frames: check {suspect}, and that the device speaks {device.driver}."
        if self._problem:
            return f"No link: {self._problem}"
        suspect = device.scheme_traits.suspect
        return f"Silent: the link is open and nothing came. Check {suspect}, and that the device's output is on."
