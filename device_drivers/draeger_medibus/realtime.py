"""The realtime extension: curves as records without checksum, counter or time.

A record is a sync byte whose low bits say which streams follow, any sync commands, and two bytes for each of those
streams. What a stream is depends on its position in the host's request, and its scale on the device's offer.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from adapter.driver import Fault, Waveform, shipped_table
from device_drivers.draeger_medibus.decoding import Malformed, number, records

MAX_STREAMS = 4
"""Sources disagree on how a record marks further ones."""
_BLOCK_SECONDS = 0.5
_LONGEST_RECORD = 64

_CURVES = {row["code"]: row for row in shipped_table("devices/draeger-curves.csv")}
CURVE_CODES = {row["name"]: code for code, row in _CURVES.items()}

_BEFORE_SYNC = re.compile(rb"(?=[\xd0-\xdf])")
# Sync command CF, by which the device calls a record corrupt, is left out.
_RECORD = re.compile(rb"[\xd0-\xdf](?:[\xc0-\xce][\xc0-\xcf])*([\x80-\xbf]*)")
_PRESENT = {0xD0 | mask: [n for n in range(MAX_STREAMS) if mask >> n & 1] for mask in range(16)}

Choice = Sequence[tuple[str, int]]
"""The host's request: for each stream a curve's code, and n for every nth sample."""


@dataclass(frozen=True, slots=True)
class Scale:
    interval_us: float
    low: float
    high: float
    top_bin: int

    def value(self, low_bits: int, high_bits: int) -> float | None:
        level = (low_bits & 0x3F) | (high_bits & 0x3F) << 6
        return round(self.low + level * (self.high - self.low) / self.top_bin, 3) if level <= self.top_bin else None


def read_offer(payload: bytes) -> dict[str, Scale]:
    """The curves that the device has, by code."""
    offer = {}
    for code, *texts, top_bin in records(payload, r"([0-9A-F]{2})(.{8})(.{5})(.{5})([ 0-9A-F]{2}[0-9A-F])"):
        interval_us, low, high = map(number, texts)
        top = int(top_bin.replace(" ", ""), 16)
        if not interval_us or interval_us < 0 or low is None or high is None or not top:
            raise Malformed
        offer[code] = Scale(interval_us, low, high, top)
    return offer


def read_choice(argument: bytes) -> Choice:
    return [(code, int(nth, 16)) for code, nth in records(argument, r"([0-9A-F]{2})([0-9A-F]{2})")]


def write_choice(choice: Choice) -> bytes:
    return "".join(f"{code}{nth:02X}" for code, nth in choice).encode()


def enable(streams: int) -> bytes:
    """The sync command that turns the first `streams` on and the rest off."""
    return bytes([0xD0, 0xC1, 0xC0 | (1 << streams) - 1, 0xC0, 0xC0])


@dataclass(slots=True)
class _Stream:
    channel: str
    unit: str | None
    scale: Scale
    rate_hz: float
    samples: list[float | None] = field(default_factory=list)

    def take_block(self) -> Waveform:
        samples, self.samples = self.samples, []
        return Waveform(self.channel, samples, self.rate_hz, self.unit)


class Curves:
    """Turns the realtime bytes of one configuration into blocks."""

    def __init__(self, offer: dict[str, Scale], choice: Choice) -> None:
        self._partial = b""
        self._streams = {}
        for position, (code, nth) in enumerate(choice[:MAX_STREAMS]):
            if nth and (scale := offer.get(code)):
                curve = _CURVES.get(code, {"channel": f"medibus_curve_{code.lower()}"})
                rate_hz = 1e6 / (scale.interval_us * nth)
                self._streams[position] = _Stream(curve["channel"], curve.get("unit"), scale, rate_hz)

    def feed(self, data: bytes) -> Iterator[Waveform | Fault]:
        """Decodes realtime bytes. A record is used once the next has begun: only then is its length known."""
        *ended, partial = _BEFORE_SYNC.split(self._partial + data)
        self._partial = partial[:_LONGEST_RECORD]
        for record in ended:
            if record and record[0] in _PRESENT:
                yield from self._read(record[:_LONGEST_RECORD])

    def flush(self) -> Iterator[Waveform | Fault]:
        """Outputs the remaining samples, when the curves have stopped."""
        yield from self.feed(b"\xd0")
        self._partial = b""
        yield from (stream.take_block() for stream in self._streams.values() if stream.samples)

    def _read(self, record: bytes) -> Iterator[Waveform | Fault]:
        present = _PRESENT[record[0]]
        match = _RECORD.fullmatch(record)
        pairs = match[1] if match and len(match[1]) == 2 * len(present) else None
        if pairs is None and self._streams:
            yield Fault("damaged waveform record")
        for index, position in enumerate(present):
            if stream := self._streams.get(position):
                stream.samples.append(stream.scale.value(pairs[2 * index], pairs[2 * index + 1]) if pairs else None)
                if len(stream.samples) >= stream.rate_hz * _BLOCK_SECONDS:
                    yield stream.take_block()
