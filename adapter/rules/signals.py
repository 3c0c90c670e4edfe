"""What is known of one channel at one bed: its latest value, the device that gives it, and its windows."""

from collections.abc import Mapping, Sequence
from typing import cast

from adapter.core.catalogue import Kind
from adapter.core.times import SECOND
from adapter.rules.timeline import JITTER_MS, NEVER, SampleTime
from adapter.rules.windows import WINDOWS, Window

WindowKey = tuple[str, int]
"""A window function's name and its span."""


class Signal:
    """One channel at one bed. It follows one device until its value is invalid or too old, and then another."""

    __slots__ = ("kind", "max_age_ms", "sample", "value", "windows")

    def __init__(self, kind: Kind, max_age_ms: int) -> None:
        self.kind = kind
        self.max_age_ms = max_age_ms
        self.sample = NEVER
        self.value: float | None = None
        self.windows: dict[WindowKey, Window] = {}

    @property
    def expires_ms(self) -> int:
        return self.sample.time_ms + self.max_age_ms

    def read(self, now_ms: int) -> float | None:
        """The value, unless it was measured more than `max_age_ms` before or after that time."""
        sample = self.sample
        return self.value if abs(now_ms - sample.steady_ms - sample.clock.offset_ms) <= self.max_age_ms else None

    def numeric(self, now_ms: int) -> float | None:
        """The value to report in an event; None for a waveform."""
        return None if self.kind == "waveform" else self.read(now_ms)

    def read_window(self, key: WindowKey, now_ms: int) -> float | None:
        return None if self.read(now_ms) is None else self.windows[key].value

    def missing(self, now_ms: int) -> bool | None:
        return None if self.sample.time_ms - now_ms > self.max_age_ms else self.read(now_ms) is None

    def start_window(self, key: WindowKey) -> None:
        """Start that window, empty."""
        function, span_ms = key
        self.windows[key] = WINDOWS[function](span_ms)

    def take(self, sample: SampleTime, value: float | None) -> bool:
        """Take a value and return True, unless it is a redelivery, out of order, or from a device not followed."""
        last = self.sample
        if sample.clock is not last.clock:
            if not self._switches_device(sample, value):
                return False
        elif sample.steady_ms <= last.steady_ms and self._supersedes(sample, value):
            return False
        self.sample, self.value = sample, value
        if self.windows:
            if sample.clock is not last.clock or sample.steady_ms - last.steady_ms > self.max_age_ms:
                self._restart_windows()
            for key in self.windows:
                self._add(key, sample.steady_ms, (value,))
        return True

    def take_wave(self, sample: SampleTime, values: Sequence[float | None], rate_hz: float) -> bool:
        last, period_ms = self.sample, SECOND / rate_hz
        same_device = sample.clock is last.clock
        if sample.steady_ms < last.steady_ms if same_device else not self._switches_device(sample, values[-1]):
            return False
        self.sample, self.value = sample, values[-1]
        # A breath fits into a gap far shorter than the age that a value may have.
        if not same_device or sample.steady_ms - len(values) * period_ms - last.steady_ms > JITTER_MS:
            self._restart_windows()
        for key, window in self.windows.items():
            size = max(1, int(window.bucket_ms / period_ms))
            for start in range(0, len(values), size):
                later = max(0, len(values) - start - size)
                self._add(key, sample.steady_ms - round(later * period_ms), values[start : start + size])
        return True

    def _supersedes(self, sample: SampleTime, value: float | None) -> bool:
        """Whether to keep the known value over one that is no later. A cuff's result may predate its no-value mark."""
        if self.kind == "episodic" and self.value is None:
            return value is None
        return sample.steady_ms < self.sample.steady_ms or value == self.value

    def _switches_device(self, sample: SampleTime, value: float | None) -> bool:
        if value is None or self.value is None:
            return value is not None
        return sample.time_ms > (self.sample.time_ms if self.kind == "episodic" else self.expires_ms)

    def _add(self, key: WindowKey, time_ms: int, values: Sequence[float | None]) -> None:
        if None in values:
            self.start_window(key)
        else:
            self.windows[key].add(time_ms, cast(Sequence[float], values))

    def _restart_windows(self) -> None:
        for key in self.windows:
            self.start_window(key)


Signals = Mapping[str, Signal]
"""By channel name."""
