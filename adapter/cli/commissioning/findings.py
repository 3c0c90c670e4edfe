"""What a watch of a device comes to: how far its data got, and what to check at the place where it stopped."""

from collections import Counter

from adapter.cli.commissioning.watch import LinkState, Sighting
from adapter.core.catalogue import Catalogue
from adapter.driver import Fault, Readings, Waveform
from adapter.links.settings import Device
from adapter.pipeline.intake.values import Normaliser


class Findings:
    def __init__(self, device: Device, catalogue: Catalogue) -> None:
        self._device = device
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
            case _:
                self._frames += 1

    def summary(self) -> list[str]:
        lines = [f"{self._bytes} bytes, {self._frames} reports"]
        lines += [f"Skipped {count} times: {cause}" for cause, count in self._faults.most_common()]
        if self._normaliser.unmapped:
            lines.append(f"Not in the catalogue, so not charted: {', '.join(sorted(self._normaliser.unmapped))}")
        return [*lines, self._verdict()]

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
