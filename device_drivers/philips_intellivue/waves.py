"""Decodes wave blocks. Their scales come one a second among the samples; a block without one is left out."""

import struct
from datetime import datetime, timedelta

from adapter.driver import Waveform
from device_drivers.multiparameter.naming import unused_name
from device_drivers.philips_intellivue import codes
from device_drivers.philips_intellivue.fields import (
    Attribute,
    Attributes,
    Reader,
    State,
    is_valid,
    one_or_many,
    read_float,
)
from device_drivers.philips_intellivue.messages import ObjectKey, PollResult

BLOCK_MS = 256
_DESCRIPTION = {Attribute.SAMPLE_FORMAT, Attribute.SCALE, Attribute.UNIT}
_HAS_MARKER_BITS = 0x1000
_MOST_REMEMBERED = 64


class WaveDecoder:
    def __init__(self) -> None:
        self._descriptions: dict[ObjectKey, dict[int, bytes]] = {}
        self._has_abp = False

    def decode(self, poll: PollResult, start: datetime | None, demo: bool) -> list[Waveform]:
        if len(self._descriptions) > _MOST_REMEMBERED:
            self._descriptions.clear()
        blocks: dict[str, Waveform] = {}
        for key, attributes in poll.objects:
            description = self._descriptions.setdefault(key, {})
            description.update({name: attributes[name] for name in _DESCRIPTION if name in attributes})
            for item in one_or_many(attributes, Attribute.WAVE_BLOCK, Attribute.WAVE_BLOCKS):
                physio_id, state, data = item.u16(), item.u16(), item.sized()
                channel = unused_name(self._channel(physio_id), blocks)
                if not data or len(description) < len(_DESCRIPTION):
                    continue
                samples, unit = _scale(data, description)
                # ECG leads of different rates share a handle, so the block's length is surer than the stated period.
                period_ms = BLOCK_MS / len(samples)
                blocks[channel] = Waveform(
                    channel,
                    samples if is_valid(state) else [None] * len(samples),
                    1000 / period_ms,
                    unit,
                    start and start + timedelta(milliseconds=BLOCK_MS - period_ms),
                    demo or bool(state & State.DEMO),
                )
        return list(blocks.values())

    def _channel(self, physio_id: int) -> str:
        channel = codes.wave_name(physio_id)
        self._has_abp |= channel == "abp"
        return "abp" if channel == "art_wave" and not self._has_abp else channel


def _scale(data: bytes, description: Attributes) -> tuple[list[float | None], str]:
    bits, significant_bits, flags = Reader(description[Attribute.SAMPLE_FORMAT]).take("2xBBH")
    low_field, high_field, raw_low, raw_high = Reader(description[Attribute.SCALE]).take("4s4sHH")
    if bits != 16 or raw_high <= raw_low:
        raise struct.error("unknown sample format")
    low, high = read_float(low_field), read_float(high_field)
    unit = codes.unit_name(Reader(description[Attribute.UNIT]).u16())
    if low is None or high is None:
        low, high, unit = raw_low, raw_high, "1"
    gain = (high - low) / (raw_high - raw_low)
    mask = (1 << significant_bits) - 1 if flags & _HAS_MARKER_BITS else 0xFFFF
    counts = (raw & mask for raw in struct.unpack(f">{len(data) // 2}H", data))
    return [low + (count - raw_low) * gain if raw_low <= count <= raw_high else None for count in counts], unit
