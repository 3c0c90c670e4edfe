"""Decodes wave blocks. A block names only its socket; the lead or site comes from the latest numerics record."""

import struct
from datetime import datetime

from adapter.driver import Waveform
from device_drivers.ge_s5 import codes
from device_drivers.ge_s5.framing import Record
from device_drivers.ge_s5.groups import Group
from device_drivers.ge_s5.numerics import ambient_mmhg, leads
from device_drivers.multiparameter.naming import unused_name

BLOCK_HEADER = struct.Struct("<HH2x")
LEAD_OFF = 0x8
_HIGHEST_CODE = -32000


class WaveDecoder:
    def __init__(self) -> None:
        self._channels: dict[str, str] = {}
        self._ambient_mmhg: float | None = None

    def follow_labels(self, groups: list[Group]) -> None:
        by_name = {group.layout.name: group for group in groups}
        if not (ecg := by_name.get("ecg")):
            return
        self._ambient_mmhg = ambient_mmhg(by_name["co2"])
        names = {f"ecg{number}": f"ecg_{lead}" for number, lead in leads(ecg).items() if ecg.is_present}
        pressures = enumerate((group for group in groups if group.layout.name == "pressure"), 1)
        sites = {number: codes.label_name("pressure", group.label) for number, group in pressures if group.is_measuring}
        arterial = "abp" if "abp" in sites.values() else "art"
        names |= {f"pressure{number}": "abp" if site == arterial else f"{site}_wave" for number, site in sites.items()}
        self._channels = {}
        for socket, name in names.items():
            self._channels[socket] = unused_name(name, self._channels.values())

    def decode(self, record: Record, time: datetime) -> list[Waveform]:
        blocks = [self._block(codes.WAVES[kind], data, time) for kind, data in record.subrecords if kind in codes.WAVES]
        return [block for block in blocks if block.samples]

    def _block(self, wave: codes.Wave, data: bytes, time: datetime) -> Waveform:
        count, status = BLOCK_HEADER.unpack_from(data)
        counts = struct.unpack_from(f"<{count}h", data, BLOCK_HEADER.size)
        channel, per_unit, unit = self._channels.get(wave.name, wave.name), float(wave.counts_per_unit), wave.unit
        if channel == "co2" and self._ambient_mmhg:
            per_unit, unit = per_unit * 100 / self._ambient_mmhg, "mm[Hg]"
        elif channel == "co2":
            channel = "co2_percent_wave"
        is_on = not status & LEAD_OFF
        samples = [sample / per_unit if is_on and sample > _HIGHEST_CODE else None for sample in counts]
        return Waveform(channel, samples, wave.rate_hz, unit, time)
