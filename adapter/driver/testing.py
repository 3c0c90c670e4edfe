"""Tests that every driver should pass, and a cable between a driver and its simulator. Public API, for pytest."""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from random import Random
from types import FunctionType, ModuleType
from typing import Any, ClassVar

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Value
from adapter.driver.base import Driver, Simulator
from adapter.driver.outputs import Fault, Output, Readings, Send, Waveform

__all__ = ["Conversation", "DriverSuite"]

_TICK_MS = 50
_LONG_PAUSE_MS = 60_000
_MOST_TURNS = 1000
_NOISE_BLOCK = 4096
_Value = tuple[str, Value, str | None]


class Conversation:
    """A driver wired to a simulator, on a clock that moves only in `run`."""

    def __init__(self, driver: Driver[Any], simulator: Simulator[Any], now_ms: int = 0) -> None:
        self.driver = driver
        self.simulator = simulator
        self.now_ms = now_ms
        self.heard = bytearray()
        """The device's side so far, as a capture would hold it."""
        self._opened = False

    def run(self, duration_ms: int, *, connected: bool = True) -> list[Output]:
        """What the driver gives in the next `duration_ms`. While not `connected`, what either side sends is lost."""
        outputs: list[Output] = []
        if not self._opened:
            self._opened = True
            outputs += self._exchange(self.driver.on_open(self.now_ms), connected)
        for _ in range(duration_ms // _TICK_MS):
            outputs += self._exchange(self.simulator.on_tick(self.now_ms), connected)
            outputs += self._exchange(self.driver.on_tick(self.now_ms), connected)
            self.now_ms += _TICK_MS
        return outputs

    def _exchange(self, opening: Iterable[Output | bytes], connected: bool) -> Iterator[Output]:
        pending = deque(opening)
        turns = 0
        while pending:
            said = pending.popleft()
            if not isinstance(said, bytes):
                yield said
            if connected and isinstance(said, bytes):
                self.heard += said
                pending += self.driver.on_bytes(said, self.now_ms)
            elif connected and isinstance(said, Send) and not self.driver.listen_only:
                turns += 1
                assert turns < _MOST_TURNS, "driver and simulator answer each other without end"
                pending += self.simulator.on_bytes(said.data, self.now_ms)


class DriverSuite:
    """The tests that every driver must pass. Subclass it under a name that starts with `Test`, and set `driver`."""

    driver: ClassVar[type[Driver[Any]]]
    options: ClassVar[Mapping[str, object]] = {}
    """As in the device's `options` table."""
    checksum: ClassVar[bool] = False
    """Whether a checksum covers every frame that holds `Readings`."""
    buffer_limit: ClassVar[int] = 64 * 1024
    """The most bytes that the driver keeps of an unfinished frame."""
    trials: ClassVar[int] = 200
    """At how many places a longer sample is cut or corrupted."""

    def sample(self) -> bytes:
        """The device's side of a stream that holds values. Return a capture; the default records the simulator."""
        assert self.driver.simulator, "override sample(), or give the driver a simulator"
        started = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
        driver = self._new_driver(listen_only=False)
        conversation = Conversation(driver, self.driver.simulator(driver.options, _patient, started))
        while not _values(conversation.run(1000)):
            assert conversation.now_ms < _LONG_PAUSE_MS, "a minute with the simulator gave no value"
        conversation.run(2000)
        return bytes(conversation.heard)

    def test_any_chunking_gives_the_same_readings(self) -> None:
        sample, random = self._sample_with_values(), Random(1)
        expected = _content(self._decode([sample]))
        places = range(1, len(sample))
        for cuts in [places, *(sorted(random.sample(places, min(count, len(places)))) for count in range(1, 20))]:
            chunks = [sample[start:end] for start, end in pairwise([0, *cuts, len(sample)])]
            assert _content(self._decode(chunks)) == expected, f"the readings differ when cut at {cuts}"

    def test_truncation_never_invents_a_value(self) -> None:
        sample = self._sample_with_values()
        true = _values(self._decode([sample]))
        for place in self._places(sample):
            for side, part in (("starts", sample[place:]), ("ends", sample[:place])):
                invented = _values(self._decode([part])) - true
                assert not invented, f"a stream that {side} at byte {place} invents {invented}"

    def test_a_corrupted_frame_never_yields_a_value(self) -> None:
        """Without a checksum a changed digit cannot be noticed, and the driver need only survive it."""
        sample, random = self._sample_with_values(), Random(2)
        true = _values(self._decode([sample]))
        for place in self._places(sample):
            corrupted = bytearray(sample)
            corrupted[place] ^= 1 << random.randrange(8)
            readings = [output for output in self._decode([bytes(corrupted)]) if isinstance(output, Readings)]
            invented = _values(readings) - true
            assert not (self.checksum and invented), f"a flipped bit in byte {place} invents {invented}"

    def test_noise_never_raises_or_grows_memory(self) -> None:
        sample = self._sample_with_values()
        blocks = 3 * self.buffer_limit // _NOISE_BLOCK + 8
        for block in (Random(3).randbytes(_NOISE_BLOCK), b"\0" * _NOISE_BLOCK, b"1" * _NOISE_BLOCK):
            driver = self._new_driver(listen_only=False)
            list(driver.on_open(0))
            list(driver.on_bytes(sample[: len(sample) // 2 + 1], 0))  # probably in the middle of a frame
            before = _size(driver)
            for now_ms in range(blocks):
                list(driver.on_bytes(bytes(bytearray(block)), now_ms))  # a copy, so that keeping it shows
                list(driver.on_tick(now_ms))
            growth = _size(driver) - before
            assert growth <= 2 * self.buffer_limit + _NOISE_BLOCK, f"noise grew the driver by {growth} bytes"

    def test_values_return_after_noise(self) -> None:
        sample = self._sample_with_values()
        for seed in range(5):
            found = _values(self._decode([Random(seed).randbytes(500), sample, sample]))
            assert found & _values(self._decode([sample])), "no value was read after noise"

    def test_possible_channels_lack_none_that_the_sample_gives(self) -> None:
        possible, catalogue = self._new_driver(listen_only=True).possible_channels(), standard_catalogue()
        readings = [output for output in self._decode([self._sample_with_values()]) if isinstance(output, Readings)]
        given = {name for each in readings for name in each.values if catalogue.find(name)}
        assert possible is None or given <= possible, f"possible_channels lacks {given - possible}"

    def _new_driver(self, listen_only: bool) -> Driver[Any]:
        return self.driver(self.driver.Options.model_validate(dict(self.options)), listen_only=listen_only)

    def _decode(self, chunks: Iterable[bytes]) -> list[Output]:
        """Decode the chunks as a capture, and then let a silence pass in which no fragment may count as a frame."""
        driver = self._new_driver(listen_only=True)
        outputs = list(driver.on_open(0))
        for chunk in filter(None, chunks):
            outputs += driver.on_bytes(chunk, 0)
        return [*outputs, *driver.on_tick(_LONG_PAUSE_MS), *driver.on_close(_LONG_PAUSE_MS)]

    def _sample_with_values(self) -> bytes:
        sample = self.sample()
        assert _values(self._decode([sample])), "the sample gives no value, so it would prove nothing"
        return sample

    def _places(self, sample: bytes) -> Sequence[int]:
        return sorted(Random(4).sample(range(len(sample)), min(self.trials, len(sample))))


def _patient(now_ms: int) -> dict[str, float]:
    step = now_ms // 1000 % 5
    return {"hr": 128 + step, "pulse": 128 + step, "spo2": 97 - step, "rr": 16, "etco2": 38, "temp": 36.8, "peep": 5}


def _values(outputs: Iterable[Output]) -> set[_Value]:
    found: set[_Value] = set()
    for output in outputs:
        if isinstance(output, Readings) and not output.demo:
            units = output.units or {}
            found |= {(name, value, units.get(name)) for name, value in output.values.items() if value is not None}
        elif isinstance(output, Waveform) and not output.demo:
            found |= {(output.channel, sample, output.unit) for sample in output.samples if sample is not None}
    return found


def _content(outputs: Iterable[Output]) -> tuple[list[Output], dict[str, list[float | None]]]:
    """All that must not depend on chunking. Where a waveform's blocks end, and how faults are counted, may."""
    frames: list[Output] = []
    curves: dict[str, list[float | None]] = {}
    for output in outputs:
        if isinstance(output, Waveform):
            curves.setdefault(output.channel, []).extend(output.samples)
        elif not isinstance(output, Fault | Send):
            frames.append(output)
    return frames, curves


def _size(root: object) -> int:
    """The bytes of all the data that `root` holds."""
    sizes: dict[int, int] = {}
    pending = [root]
    while pending:
        held = pending.pop()
        if id(held) not in sizes and not isinstance(held, type | ModuleType | FunctionType):
            sizes[id(held)] = sys.getsizeof(held)
            pending += gc.get_referents(held)
    return sum(sizes.values())
