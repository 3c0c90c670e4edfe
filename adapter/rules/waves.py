"""Keeps the last stretch of each of a patient's waveforms, and cuts from them the strip that goes with an event."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

from adapter.core.catalogue import Catalogue
from adapter.core.model import Block, Event, Wave
from adapter.core.times import FOREVER, SECOND

MOST_WAVES = 8
MOST_SAMPLES = 40_000
"""Of one wave, at 4 bytes each."""
KEPT_MS = 80 * SECOND
STRIP_MS = 30 * SECOND
BEFORE_ONSET_MS = 10 * SECOND
_LARGEST_COUNT = 32767


@dataclass(slots=True)
class _Trace:
    """One wave from one device, evenly spaced. NaN fills a gap."""

    device: str
    rate_hz: float
    last_ms: float
    """The time of the last sample, as counted on from earlier ones."""
    stamped_ms: int = 0
    """The time that the last block was stamped with."""
    is_exact: bool = False
    """The device stamps its blocks to better than a second."""
    samples: "array[float]" = field(default_factory=lambda: array("f"))

    def time_of(self, index: int) -> float:
        return self.last_ms - (len(self.samples) - 1 - index) * SECOND / self.rate_hz

    def index_at(self, time_ms: int) -> int:
        """The index of the first sample at or after that time."""
        return min(max(0, math.ceil(round((time_ms - self.time_of(0)) * self.rate_hz / SECOND, 6))), len(self.samples))


class WaveMemory:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._traces: dict[str, _Trace] = {}

    @property
    def devices(self) -> set[str]:
        """Those whose waves are kept."""
        return {trace.device for trace in self._traces.values()}

    def keep(self, block: Block) -> bool:
        """Add a block. Returns False if its wave is one more than can be kept."""
        trace, time_ms = self._traces.get(block.channel), block.stamp.time_ms
        if trace and trace.device != block.device and abs(time_ms - trace.stamped_ms) <= 2 * SECOND:
            return True  # two devices give this wave, and the first is still sending
        if trace and (block.stamp.waited or trace.is_exact) and 0 <= trace.stamped_ms - time_ms < KEPT_MS:
            return True  # a redelivery
        if not trace or not _continues(trace, block):
            self._traces = {name: it for name, it in self._traces.items() if abs(time_ms - it.last_ms) < KEPT_MS}
            if block.channel not in self._traces and len(self._traces) >= MOST_WAVES:
                return False
            before_ms = time_ms - len(block.samples) * SECOND / block.rate_hz
            trace = self._traces[block.channel] = _Trace(block.device, block.rate_hz, before_ms)
        _append(trace, block)
        return True

    def strip(self, event: Event, patient_since_ms: int = -FOREVER) -> tuple[Wave, ...]:
        """The waves from shortly before the onset of a new episode, if they are still kept; else up to the event.

        A patient's first block can reach back to before `patient_since_ms`. Those samples are left out.
        """
        waves = []
        for channel, trace in self._traces.items():
            since_ms = max(event.onset_ms - BEFORE_ONSET_MS, patient_since_ms)
            if event.phase != "start" or event.onset_ms < trace.time_of(0):
                since_ms = max(since_ms, event.time_ms - STRIP_MS + 1)
            first, end = trace.index_at(since_ms), trace.index_at(min(since_ms + STRIP_MS, event.time_ms + 1))
            samples = trace.samples[first:end]
            if any(map(math.isfinite, samples)):
                resolution, counts = _as_counts(samples, self._catalogue[channel].precision)
                waves.append(
                    Wave(channel, trace.device, round(trace.time_of(first)), trace.rate_hz, resolution, counts)
                )
        return tuple(waves)


def _continues(trace: _Trace, block: Block) -> bool:
    is_near = -2 * SECOND < block.stamp.time_ms - trace.stamped_ms < KEPT_MS
    return is_near and trace.device == block.device and trace.rate_hz == block.rate_hz


def _append(trace: _Trace, block: Block) -> None:
    stamp, samples, period_ms = block.stamp, trace.samples, SECOND / trace.rate_hz
    length_ms = len(block.samples) * period_ms
    trace.is_exact = not stamp.by_gateway and (trace.is_exact or stamp.time_ms % SECOND != 0)
    trace.stamped_ms, trace.last_ms = stamp.time_ms, trace.last_ms + length_ms
    # Times of arrival and whole seconds cannot show a gap of less than a second.
    late_ms, tolerance_ms = stamp.time_ms - trace.last_ms, max(length_ms / 2, 2) if trace.is_exact else SECOND - 1
    if abs(late_ms) > tolerance_ms:
        samples.extend(array("f", [math.nan]) * min(round(late_ms / period_ms), MOST_SAMPLES))
        trace.last_ms = stamp.time_ms
    newest = block.samples[-MOST_SAMPLES:]
    samples.fromlist([math.nan if value is None else value for value in newest])
    limit = max(1, min(MOST_SAMPLES, round(KEPT_MS / period_ms)))
    if len(samples) > limit:
        del samples[: len(samples) - limit + limit // 10]  # more than needed, so that this is seldom done


def _as_counts(samples: Sequence[float], precision: int) -> tuple[float, list[int | None]]:
    """The samples as multiples of a power of ten: the finest that fits in 16 bits, unless a coarser loses nothing."""
    largest = max(abs(value) for value in samples if math.isfinite(value))
    decimals = min(precision + 3, math.floor(math.log10(_LARGEST_COUNT / largest))) if largest else precision
    scale = 10.0**decimals
    counts = [round(value * scale) if math.isfinite(value) else None for value in samples]
    while decimals > 0 and not any(count % 10 for count in counts if count):
        decimals, counts = decimals - 1, [count and count // 10 for count in counts]
    return float(f"1e{-decimals}"), counts
