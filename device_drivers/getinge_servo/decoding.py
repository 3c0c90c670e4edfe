"""The payloads of replies and blocks, as raw numbers. A payload of the wrong shape is refused whole."""

import re

from device_drivers.getinge_servo.framing import ABSOLUTE, PHASE
from device_drivers.getinge_servo.tables import UNITS, Scale

NO_VALUE = 0x7EFF
NO_VALUE_IN_TEXT = 9999
NO_VALUE_ON_CIE = (NO_VALUE, NO_VALUE_IN_TEXT)

_NUMBER = re.compile(r"[-+]?\d+(E[-+]\d{1,3})?")
_CHANNEL = re.compile(r"(\d{1,3}),([^,]*),([^,]*),([^,]*),.*")
_CURVE_ITEM = re.compile(rb"\x80..|\x81.|.", re.DOTALL)


class Malformed(ValueError):
    pass


def words(payload: bytes) -> list[int]:
    if len(payload) % 2:
        raise Malformed
    return [int.from_bytes(payload[start : start + 2]) for start in range(0, len(payload), 2)]


def decimals(payload: bytes, width: int) -> list[int]:
    if len(payload) % width or not payload.isdigit():
        raise Malformed
    return [int(payload[start : start + width]) for start in range(0, len(payload), width)]


def offered_channels(payload: bytes) -> tuple[int, dict[int, Scale | None]]:
    """From the reply to RCCO: the curves' sample period in ms, and each channel's scale. A code has no scale."""
    period, *entries = payload.decode().replace(" ", "").removesuffix(";").split(";")
    channels = [match.groups() for entry in entries if (match := _CHANNEL.fullmatch(entry))]
    if not re.fullmatch(r"\d{1,4}", period) or not channels or len(channels) != len(entries):
        raise Malformed
    return int(period), {int(number): _scale(gain, offset, unit) for number, gain, offset, unit in channels}


def _scale(gain: str, offset: str, unit: str) -> Scale | None:
    if not (_NUMBER.fullmatch(gain) and _NUMBER.fullmatch(offset)):
        return None
    return Scale(float(gain), float(offset), UNITS.get(unit.zfill(2), f"Servo unit {unit[:2]}"))


def leading_absolute_samples(payload: bytes) -> int:
    """Count the absolute samples at a block's start. Each curve has one, so there are no more curves than this."""
    items = _curve_samples(payload)
    return next((place for place, item in enumerate(items) if len(item) == 1), len(items))


def curves(payload: bytes, count: int) -> list[list[int | None]]:
    """Decode a block of curves.

    The curves take turns. A sample is absolute, or a signed step from that curve's last one.
    """
    items = _curve_samples(payload)
    if leading_absolute_samples(payload) < count or len(items) % count:
        raise Malformed
    return [_curve(items[first::count]) for first in range(count)]


def _curve_samples(payload: bytes) -> list[bytes]:
    return [item for item in _CURVE_ITEM.findall(payload) if not item.startswith(PHASE)]


def _curve(items: list[bytes]) -> list[int | None]:
    samples: list[int | None] = []
    sample: int | None = None
    for item in items:
        if item.startswith(ABSOLUTE):
            sample = raw if (raw := int.from_bytes(item[1:])) < NO_VALUE else None
        elif sample is not None:
            sample += int.from_bytes(item, signed=True)
        samples.append(sample)
    return samples
