"""Reads the fields of a notification in order. All are little-endian."""

from datetime import datetime

UNKNOWN_TIME = "a measurement of unknown time: set the device's clock"
_MARKER_DISTANCE = 2


class Unusable(Exception):
    """A payload that gives no reading. The text is the cause under which it is counted."""


class Fields:
    def __init__(self, notification: bytes) -> None:
        self._rest = notification

    @property
    def remaining(self) -> int:
        return len(self._rest)

    def integer(self, size: int) -> int:
        if size > len(self._rest):
            raise Unusable("a notification that is shorter than its flags say")
        field, self._rest = self._rest[:size], self._rest[size:]
        return int.from_bytes(field, "little")

    def sfloat(self) -> float | None:
        return _decimal(self.integer(2), mantissa_bits=12, exponent_bits=4)

    def long_float(self) -> float | None:
        return _decimal(self.integer(4), mantissa_bits=24, exponent_bits=8)

    def time(self) -> datetime:
        """A time of measurement. A device that sends one also stores readings, so an unknown one may be days ago."""
        year, month, day, hour, minute, second = (self.integer(size) for size in (2, 1, 1, 1, 1, 1))
        try:
            return datetime(year, month, day, hour, minute, second)
        except ValueError:
            raise Unusable(UNKNOWN_TIME) from None

    def end(self) -> None:
        """Refuse bytes that are left over: the length is the only sign that this is another characteristic."""
        if self._rest:
            raise Unusable("a notification that is longer than its flags say")


def _decimal(bits: int, mantissa_bits: int, exponent_bits: int) -> float | None:
    """An IEEE 11073 decimal number. The five patterns around the mantissa's sign bit mark that there is none."""
    sign_bit = 1 << mantissa_bits - 1
    if abs(bits - sign_bit) <= _MARKER_DISTANCE:
        return None
    exponent, mantissa = divmod(bits, 1 << mantissa_bits)
    return float(f"{_signed(mantissa, mantissa_bits)}e{_signed(exponent, exponent_bits)}")


def _signed(bits: int, width: int) -> int:
    return bits - (1 << width) if bits >> width - 1 else bits
