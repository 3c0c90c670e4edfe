"""The memory of waveforms, and the strips cut from it. Each sample's value is its own time, so misplacing one shows."""

import random
import tracemalloc

import pytest

from adapter.core.model import Block, Event, Stamp
from adapter.rules.waves import MOST_SAMPLES, MOST_WAVES, WaveMemory
from tests.rules.bedside import BED, CATALOGUE, T0, seconds


def block(last_ms, count=25, channel="paw", device="vent", **stamp):
    samples = [(last_ms - 10 * (count - 1 - index)) / 1000 for index in range(count)]
    return Block(device, BED, Stamp(T0 + stamp.pop("stamped_ms", last_ms), 0, **stamp), channel, samples, 100)


def filled(blocks):
    memory = WaveMemory(CATALOGUE)
    assert all(map(memory.keep, blocks))
    return memory


def strip(memory, onset, second, phase="start"):
    times = {"time_ms": T0 + 1000 * second, "started_ms": 0, "onset_ms": T0 + 1000 * onset}
    return memory.strip(Event(bed=BED, rule="r", phase=phase, device="d", priority="low", text="", **times))


def misplaced(wave):
    placed = ((seconds(wave.start_ms) + index / wave.rate_hz, count) for index, count in enumerate(wave.counts))
    return [second for second, count in placed if count is not None and abs(count * wave.resolution - second) > 0.001]


@pytest.mark.parametrize(
    ("onset", "phase", "span"),
    [
        (185, "start", (175, 200.01)),
        (140, "start", (130, 160)),
        (20, "start", (170.01, 200.01)),
        (140, "escalate", (170.01, 200.01)),
    ],
)
def test_a_strip_begins_before_the_onset_if_that_is_still_kept(onset, phase, span):
    (wave,) = strip(filled(map(block, range(250, 201_000, 250))), onset, 200, phase)
    assert (seconds(wave.start_ms), seconds(wave.end_ms)) == span
    assert (misplaced(wave), None in wave.counts) == ([], False)


def test_a_lost_block_stays_a_gap_and_a_redelivered_one_is_left_out():
    times = [*range(250, 5000, 250), 4500, 4750, *range(5250, 10_001, 250)]
    (wave,) = strip(filled(map(block, times)), 5, 10)
    assert (misplaced(wave), wave.counts.count(None), len(wave.counts)) == ([], 25, 1000)


def test_jitter_in_the_time_of_arrival_makes_no_gap():
    chance = random.Random(1)
    blocks = (block(ms, stamped_ms=ms + chance.randrange(400), by_gateway=True) for ms in range(250, 10_001, 250))
    (wave,) = strip(filled(blocks), 5, 11)
    assert list(wave.counts) == list(range(1, 1001))


def test_two_devices_are_never_mixed_in_one_wave():
    both = [block(ms, device=device) for ms in range(250, 5001, 250) for device in ("first", "second")]
    memory = filled(both)
    assert [(wave.device, len(wave.counts)) for wave in strip(memory, 5, 5)] == [("first", 500)]
    memory.keep(block(9000, device="second"))
    assert [(wave.device, len(wave.counts)) for wave in strip(memory, 9, 9)] == [("second", 25)]


def test_a_wave_that_stopped_long_ago_gives_no_strip():
    assert strip(filled([block(250)]), 100, 115) == ()


@pytest.mark.parametrize("samples", [[0.125, None, -0.5], [40000, None, -70], [0, None, 0]])
def test_counts_keep_the_values_and_fit_16_bits(samples):
    (wave,) = strip(filled([Block("m", BED, Stamp(T0, 0), "pleth", samples, 100)]), 0, 0)
    assert [count and count * wave.resolution for count in wave.counts] == pytest.approx(samples)
    assert max(abs(count or 0) for count in wave.counts) <= 32767


def test_memory_is_bounded_however_fast_and_many_the_waves():
    memory, samples = WaveMemory(CATALOGUE), [1.0] * 10_000
    tracemalloc.start()
    kept = [
        memory.keep(Block("m", BED, Stamp(T0 + 1000 * second, 0), f"wave{number}", samples, 10_000))
        for second in range(10)
        for number in range(MOST_WAVES + 1)
    ]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept.count(False) == 10
    assert size < 1.4 * 4 * MOST_WAVES * MOST_SAMPLES
