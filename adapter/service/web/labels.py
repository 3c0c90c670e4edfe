"""What the page calls each reading, and the order in which it shows them."""

from collections.abc import Collection
from typing import NamedTuple

from adapter.core.catalogue import Catalogue, Channel

_VITAL_SIGNS = (
    ("hr", "pulse", "pulse_any", "abp_pulse", "nibp_pulse"),
    ("spo2",),
    ("rr", "rr_total", "rr_co2", "rr_flow", "rr_impedance", "rr_acoustic", "rr_pleth"),
    ("abp", "art", "nibp"),
    (
        *("temp", "temp_core", "temp_blood", "temp_bladder", "temp_esoph", "temp_naso", "temp_rectal"),
        *("temp_tymp", "temp_ear", "temp_oral"),
    ),
)
"""For each vital sign, the readings that can stand for it on a tile, best first."""
_NEXT = ("nibp", "etco2", "cvp", "fio2", "peep", "vt_exp", "paw_peak", "vent_mode", "acvpu", "oxygen")
_NEXT_RANK = {name: rank for rank, name in enumerate(_NEXT)}
ALWAYS_SHOWN = frozenset((*(names[0] for names in _VITAL_SIGNS), "pulse", "nibp"))
"""These are shown even if they have never had a value."""

_SHORT = {
    "hr": "HR",
    "spo2": "SpO₂",
    "abp": "ABP",
    "art": "ART",
    "nibp": "NIBP",
    "pap": "PAP",
    "cvp": "CVP",
    "etco2": "EtCO₂",
    "fio2": "FiO₂",
    "vt_exp": "VTe",
    "paw_peak": "Ppeak",
    "vent_mode": "Mode",
    "acvpu": "ACVPU",
    "pulse": "Pulse",
    "pulse_any": "Pulse",
    "abp_pulse": "Pulse ABP",
    "nibp_pulse": "Pulse NIBP",
    "oxygen": "O₂",
    **{name: "RR" + name.removeprefix("rr").replace("_", " ") for name in _VITAL_SIGNS[2]},
    **{name: "Temp" + name.removeprefix("temp").replace("_", " ") for name in _VITAL_SIGNS[4]},
}
_UNITS = {"1": "", "Cel": "°C", "[degF]": "°F"}
"""By UCUM code, the units whose label in the catalogue is meant for messages, which may be limited to ASCII."""


class Label(NamedTuple):
    short: str
    full: str
    unit: str


def name_of(channel: Channel) -> str:
    """The name under which a channel is shown: its own, or that of the pressure that it is part of."""
    return channel.panel.name if channel.panel else channel.name


def unit_of(channel: Channel) -> str:
    return _UNITS.get(channel.unit.ucum, channel.unit.label)


def labels(catalogue: Catalogue) -> dict[str, Label]:
    """The label of each pressure, and of each channel that is no waveform, by name."""
    return {
        it.name: Label(_SHORT.get(it.name, it.label), it.label, unit_of(channel))
        for channel in catalogue.values()
        for it in (channel, channel.panel)
        if it and channel.kind != "waveform"
    }


def in_order(names: Collection[str], current: Collection[str], scores: Collection[str]) -> list[str]:
    """One reading for each vital sign, a current one if there is one; then the scores; then the rest."""
    first = []
    for choices in _VITAL_SIGNS:
        if given := [name for name in choices if name in current] or [name for name in choices if name in names]:
            first.append(given[0])
    first += [name for name in scores if name in names]
    return first + sorted((it for it in names if it not in first), key=lambda it: _NEXT_RANK.get(it, len(_NEXT)))
