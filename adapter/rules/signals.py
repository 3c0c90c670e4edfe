"""What is known of one channel at one bed: its latest value, the device that gives it, and its windows."""

from collections.abc import Mapping, Sequence
from typing import cast

from adapter.core.catalogue import Kind
from adapter.core.model import Value
from adapter.core.times import FOREVER, SECOND
from adapter.rules.pace import FAST_MS, SHORTEST_AGE_MS, Pace, age_for
from adapter.rules.saved import SavedSignal
from adapter.rules.timeline import JITTER_MS, NEVER, SampleTime
from adapter.rules.windows import HIGHEST, WINDOWS, Highest, Window

WindowKey = tuple[str, int]
"""A window function's name and its span."""


class Signal:
    """One channel at one bed. It follows one device until its value is invalid or too old, and then another."""

    __slots__ = (
        *("_ignored_interval_ms", "_is_derived", "_other", "fixed_age_ms", "highest", "kind", "max_age_ms"),
        *("only_needs_value", "pace", "sample", "value", "windows"),
    )

    def __init__(self, kind: Kind, fixed_age_ms: int | None, is_derived: bool = False) -> None:
        self._is_derived = is_derived
        self.kind = kind
        self.fixed_age_ms = fixed_age_ms
        """The rule's `max_age`. Without it, `max_age_ms` follows the pace."""
        self.max_age_ms = fixed_age_ms or (FOREVER if kind == "episodic" else SHORTEST_AGE_MS)
        self.pace = Pace()
        self.sample = NEVER
        self.value: Value | None = None
        self.windows: dict[WindowKey, Window] = {}
        self.highest: tuple[Highest, ...] = ()
        self._ignored_interval_ms = 0 if kind == "continuous" else FOREVER
        """An interval up to this long cannot change the pace, which spares a fast device the work."""
        self.only_needs_value = False
        """For its device's next sample within `FAST_MS`, `take` would only note the sample and its value."""
        self._other = NEVER
        """The latest sample from a device that is not followed."""

    @property
    def expires_ms(self) -> int:
        return self.sample.time_ms + self.max_age_ms

    def read(self, now_ms: int) -> Value | None:
        """The value, unless it was measured more than `max_age_ms` before or after that time."""
        sample = self.sample
        return self.value if abs(now_ms - sample.steady_ms - sample.clock.offset_ms) <= self.max_age_ms else None

    def reported(self, now_ms: int) -> Value | None:
        """The value to report in an event; None for a waveform."""
        return None if self.kind == "waveform" else self.read(now_ms)

    def read_window(self, key: WindowKey, now_ms: int) -> float | None:
        return None if self.read(now_ms) is None else self.windows[key].value

    def read_highest(self, span_ms: int, now_ms: int) -> float | None:
        return next(it for it in self.highest if it.span_ms == span_ms).read(now_ms)

    def missing(self, now_ms: int) -> bool | None:
        return None if self.sample.time_ms - now_ms > self.max_age_ms else self.read(now_ms) is None

    def start_window(self, key: WindowKey) -> None:
        """Start that window, empty."""
        function, span_ms = key
        if function == HIGHEST:
            self.highest = *(it for it in self.highest if it.span_ms != span_ms), Highest(span_ms)
        else:
            self.windows[key] = WINDOWS[function](span_ms)

    def take(self, sample: SampleTime, value: Value | None) -> bool:
        """Take a value and return True, unless it is a redelivery, out of order, or from a device not followed."""
        last = self.sample
        if sample.clock is not last.clock:
            if not self._switches_device(sample, value):
                return False
            interval_ms = 0 if last is NEVER else sample.time_ms - last.time_ms
        elif (interval_ms := sample.steady_ms - last.steady_ms) <= 0 and self._supersedes(sample, value):
            return False
        self.sample, self.value = sample, value
        if self.windows:
            if sample.clock is not last.clock or interval_ms > self.max_age_ms:
                self._restart_windows()
            for key in self.windows:
                self._add(key, sample.steady_ms, (value,))
        if self.highest:
            self.note_highest()
        if interval_ms > self._ignored_interval_ms:
            self.pace.add(interval_ms)
            self._follow_pace()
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

    def save(self, channel: str) -> SavedSignal:
        time_ms = self.sample.time_ms
        highest = {each.span_ms: [(t - time_ms, value) for t, value in each.entries] for each in self.highest}
        return SavedSignal(channel, self.fixed_age_ms, self.sample.saved, self.value, self.pace.intervals, highest)

    def restore(self, saved: SavedSignal, sample: SampleTime) -> None:
        self.sample, self.value, self.pace = sample, saved.value, Pace(saved.intervals)
        for highest in self.highest:
            highest.entries = [(sample.time_ms + t, value) for t, value in saved.highest.get(highest.span_ms, ())]
        if self.kind == "continuous":
            self._follow_pace()

    def forget(self) -> None:
        self.sample, self.value = NEVER, None
        self.highest = tuple(Highest(each.span_ms) for each in self.highest)

    def note_highest(self) -> None:
        if self.value is not None:
            time_ms = self.sample.steady_ms + self.sample.clock.offset_ms
            for highest in self.highest:
                highest.add(time_ms, self.value)  # type: ignore[arg-type]  # never text

    def _follow_pace(self) -> None:
        self.max_age_ms = self.fixed_age_ms or age_for(self.pace.interval_ms)
        self._ignored_interval_ms = min(FAST_MS, self.max_age_ms) if self.pace.is_fast else 0
        self.only_needs_value = self._ignored_interval_ms >= FAST_MS and not self.windows

    def _supersedes(self, sample: SampleTime, value: Value | None) -> bool:
        """Whether to keep the known value over one that is no later. A cuff's result may predate its no-value mark."""
        if self.kind == "episodic" and self.value is None:
            return value is None
        return sample.steady_ms < self.sample.steady_ms or value == self.value

    def _switches_device(self, sample: SampleTime, value: Value | None) -> bool:
        if self._is_derived:  # there is one source, whichever device's sample made it due
            return True
        if value is None or self.value is None:
            return value is not None
        followed_ms, other, self._other = self.sample.time_ms, self._other, sample
        if self.kind == "episodic":
            return sample.time_ms > followed_ms
        # The long age of a slow device's value must not keep out a device that reports more often.
        is_faster = other.clock is sample.clock and other.time_ms > followed_ms and not self.fixed_age_ms
        return sample.time_ms > followed_ms + (SHORTEST_AGE_MS if is_faster else self.max_age_ms)

    def _add(self, key: WindowKey, time_ms: int, values: Sequence[Value | None]) -> None:
        if None in values:
            self.start_window(key)
        else:
            self.windows[key].add(time_ms, cast(Sequence[float], values))

    def _restart_windows(self) -> None:
        for key in self.windows:
            self.start_window(key)


Signals = Mapping[str, Signal]
"""By channel name."""
