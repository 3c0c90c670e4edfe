"""The curve blocks of a simulated stream. As on the device, a block runs for a breath before its checksum comes."""

import math
from collections.abc import Sequence

from device_drivers.getinge_servo.framing import ABSOLUTE, binary_frame
from device_drivers.getinge_servo.tables import Scale

SAMPLE_PERIOD_MS = 20
_BREATH_MS = 4000
_INSPIRATION_MS = 1000
_LARGEST_STEP = 126


class CurveStream:
    def __init__(self, curves: Sequence[tuple[str, Scale]], now_ms: int) -> None:
        self._curves = curves
        self._started_ms = now_ms
        self._sent_ms = 0
        self._block = b""
        self._last: dict[str, int] = {}

    def advance(self, now_ms: int) -> tuple[bytes, bool]:
        """The bytes that are due, and whether they end a breath and its block."""
        start = len(self._block)
        while self._sent_ms < now_ms - self._started_ms:
            for name, scale in self._curves:
                self._block += self._sample(name, scale.raw(_shape(self._sent_ms % _BREATH_MS)[name]))
            self._sent_ms += SAMPLE_PERIOD_MS
            if self._sent_ms % _BREATH_MS == 0:
                return self._block[start:] + self.end_block(), True
        return self._block[start:], False

    def end_block(self) -> bytes:
        """The ending of the block under way, if there is one."""
        block, self._block, self._last = self._block, b"", {}
        return binary_frame(block)[-2:] if block else b""

    def _sample(self, name: str, raw: int) -> bytes:
        last, self._last[name] = self._last.get(name), raw
        if last is None or abs(raw - last) > _LARGEST_STEP:
            return ABSOLUTE + raw.to_bytes(2)
        return (raw - last).to_bytes(1, signed=True)


def _shape(since_ms: int) -> dict[str, float]:
    """Flow in mL/s, pressure in cmH2O and volume in mL, this long into a breath."""
    if since_ms < _INSPIRATION_MS:
        share = since_ms / _INSPIRATION_MS
        return {"flow": 500, "paw": 10 + 12 * share, "volume": 500 * share}
    left = math.exp((_INSPIRATION_MS - since_ms) / 500)
    return {"flow": -1000 * left, "paw": 5, "volume": 500 * left}
