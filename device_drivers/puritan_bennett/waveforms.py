"""The lines of the waveform port: `BS` starts a breath, `flow, pressure` follows every 20 ms, and `BE` ends it."""

import re
from collections.abc import Iterator

from adapter.driver import Fault, Waveform

RATE_HZ = 50
_BLOCK_SAMPLES = 25
_BREATH_START = re.compile(rb"BS, *S: *\d+,? *\Z")
_SAMPLE = re.compile(rb" *(-?\d{1,3}\.\d\d), *(-?\d{1,3}\.\d\d) *")


class WaveformReader:
    def __init__(self) -> None:
        self._samples: list[tuple[float, float]] = []
        self._in_breath = False
        """A cut-off line can look like a sample, so samples count only after a `BS`."""

    def read(self, line: bytes) -> Iterator[Waveform | Fault]:
        if sample := _SAMPLE.fullmatch(line):
            if not self._in_breath:
                yield Fault("sample outside a breath")
                return
            self._samples.append((float(sample[1]), float(sample[2])))
            if len(self._samples) == _BLOCK_SAMPLES:
                yield from self._flush()
            return
        yield from self._flush()
        if _BREATH_START.search(line):
            self._in_breath = True
        elif line.strip() == b"BE":
            self._in_breath = False
        else:
            yield Fault("unknown line")

    def interrupt(self) -> Iterator[Waveform]:
        """Gives the samples so far, and waits for the next breath."""
        self._in_breath = False
        return self._flush()

    def _flush(self) -> Iterator[Waveform]:
        samples, self._samples = self._samples, []
        if samples:
            yield Waveform("flow", [flow for flow, _ in samples], RATE_HZ, "L/min")
            yield Waveform("paw", [pressure for _, pressure in samples], RATE_HZ, "cm[H2O]")
