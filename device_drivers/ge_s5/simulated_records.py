"""The data of the simulated monitor's subrecords."""

import struct

from device_drivers.ge_s5.codes import Wave
from device_drivers.ge_s5.decoding import ALARM, ALARM_LIST
from device_drivers.ge_s5.groups import ACTIVE, PRESENT
from device_drivers.ge_s5.numerics import CUFF_IS_OLD, ECG_RATE_OFFSET
from device_drivers.ge_s5.waves import BLOCK_HEADER, LEAD_OFF
from device_drivers.multiparameter.patient import Vitals, curve, has_leads_off, is_desaturated

_INVALID, _OUT_OF_RANGE = -32767, -32763
_AMBIENT_MMHG = 760
_CO2_COUNTS_PER_MMHG = 10_000 / _AMBIENT_MMHG
_RATE_FROM_ECG = 9 << 3
_LEAD_II, _ART, _CVP, _CORE, _RATE_FROM_CO2 = 0x200, 1, 2, 15, 1
_YELLOW = 2
_CURVES = {
    "ecg1": ("ecg", 1000),
    "pleth": ("pleth", 200),
    "pressure1": ("abp", 100),
    "co2": ("co2", _CO2_COUNTS_PER_MMHG),
}


def basic_class(vitals: Vitals, cuff_age_ms: int) -> bytes:
    """Builds the basic class of numerics. A module is present if the patient has one of its channels."""
    data = bytearray(270)

    def put(offset: int, label: int, *fields: tuple[str, float], status: int = 0) -> None:
        status |= PRESENT | ACTIVE if any(name in vitals for name, _ in fields) else 0
        counts = [_count(vitals.get(name), counts_per_unit) for name, counts_per_unit in fields]
        struct.pack_into(f"<IH{len(counts)}h", data, offset, status, label, *counts)

    none = "", 0
    put(0, _LEAD_II, ("hr", 1), none, none, none, ("rr", 1), status=_RATE_FROM_ECG)
    put(16, _ART, ("abp_sys", 100), ("abp_dia", 100), ("abp_mean", 100), none)
    put(30, _CVP, none, none, ("cvp", 100), none)
    put(72, CUFF_IS_OLD * (cuff_age_ms > 60_000), ("nibp_sys", 100), ("nibp_dia", 100), ("nibp_mean", 100), none)
    put(86, _CORE, ("temp", 100))
    put(118, 0, ("spo2", 100), ("pulse", 1), none, none)
    put(132, _RATE_FROM_CO2, ("etco2", _CO2_COUNTS_PER_MMHG), none, none)
    struct.pack_into("<h", data, 144, _AMBIENT_MMHG * 10)
    struct.pack_into("<h", data, ECG_RATE_OFFSET, _count(vitals.get("hr"), 1))
    return bytes(data)


def wave_block(wave: Wave, vitals: Vitals, start_ms: int, duration_ms: int) -> bytes:
    count = wave.rate_hz * duration_ms // 1000
    kind, counts_per_unit = _CURVES.get(wave.name, ("", 0))
    samples = curve(kind, vitals, start_ms, wave.rate_hz, count) if kind else None
    counts = [_count(sample, counts_per_unit) for sample in samples] if samples else [_INVALID] * count
    return BLOCK_HEADER.pack(count, 0 if samples else LEAD_OFF) + struct.pack(f"<{count}h", *counts)


def alarm_list(vitals: Vitals) -> bytes:
    texts = {b"SpO2 low": is_desaturated(vitals), b"Leads off": has_leads_off(vitals)}
    return ALARM_LIST.pack(b"".join(ALARM.pack(text, _YELLOW) for text, is_active in texts.items() if is_active))


def _count(value: float | None, counts_per_unit: float) -> int:
    if value is None:
        return _INVALID
    return count if abs(count := round(value * counts_per_unit)) < 32000 else _OUT_OF_RANGE
