"""Gathers the capnogram's single samples into blocks, and gives them the unit that only the numerics state."""

from adapter.driver import Fault, Output, Waveform
from device_drivers.capnostream.messages import CO2_UNITS, WAVE_RATE_HZ

_LONGEST_BLOCK = 2 * WAVE_RATE_HZ  # the numerics normally end a block each second
_PAUSE_MS = 500
_COUNTER_WRAPS_AT = 256


class Capnogram:
    def __init__(self) -> None:
        self._unit_byte = 0
        self._steps: list[float | None] = []
        self._counter: int | None = None
        self._last_sample_ms = 0

    def add(self, counter: int, steps: float | None, now_ms: int) -> list[Output]:
        lost = 0 if self._counter is None else (counter - self._counter - 1) % _COUNTER_WRAPS_AT
        self._counter, self._last_sample_ms = counter, now_ms
        self._steps += [None] * lost
        self._steps.append(steps)
        faults: list[Output] = [Fault("capnogram samples lost")] if lost else []
        return faults + self.end_block() if len(self._steps) >= _LONGEST_BLOCK else faults

    def set_unit(self, unit_byte: int) -> list[Output]:
        """End the block. If the unit has changed, nothing says at which sample, so the block is skipped."""
        if unit_byte != self._unit_byte:
            self._unit_byte = 0
        outputs = self.end_block()
        self._unit_byte = unit_byte
        return outputs

    def on_tick(self, now_ms: int) -> list[Output]:
        return self.end_block() if now_ms - self._last_sample_ms >= _PAUSE_MS else []

    def end_block(self) -> list[Output]:
        steps, self._steps = self._steps, []
        if not steps:
            return []
        if self._unit_byte not in CO2_UNITS:
            return [Fault("capnogram samples of unknown unit")]
        unit, divisor = CO2_UNITS[self._unit_byte]
        return [Waveform("co2", [None if each is None else each / divisor for each in steps], WAVE_RATE_HZ, unit)]
