"""The channels and units that MDC codes, and the monitors' own codes, stand for."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from adapter.driver import Value, shipped_table
from device_drivers.multiparameter.naming import Numerics, name_in_unit, with_derived_names

UNSTATED = "unstated"
"""No such unit exists, so a pressure or temperature without one is refused."""


class Term(NamedTuple):
    rank: int
    """Of two terms for one channel, the one with the lower rank gets it."""
    channel: str
    otherwise: str = ""
    """Its name when another term has taken the channel."""
    unit: str = ""
    """Applies when the monitor states none."""
    episodic: bool = False


_TERMS = {
    (row["system"], row["code"]): Term(rank, row["channel"], row["otherwise"], row["unit"], bool(row["episodic"]))
    for rank, row in enumerate(shipped_table("devices/hl7-monitor-codes.csv"))
}
_CHANNELS = shipped_table("channels.csv")
_NAMES = {f"mdc:{row['mdc']}": row["name"] for row in _CHANNELS if row["mdc"]}
_SETTINGS = {row["name"] for row in _CHANNELS if row["setting"]}
_UNITS = {row["mdc_unit"]: row["unit"] for row in _CHANNELS if row["mdc_unit"]} | {
    row["mdc"]: row["ucum"]
    for table in ("units.csv", "devices/mdc-units.csv")
    for row in shipped_table(table)
    if row["mdc"]
}
_RATE_BY_SOURCE = {row["mdc"]: row["channel"] for row in shipped_table("devices/mdc-rate-sources.csv")}


def find_term(system: str, code: str) -> Term:
    """The term of a code. One that the table lacks gets a name that the catalogue or a site's `rename` can map."""
    if found := _TERMS.get((system, code)):
        return found
    if system == "mdc" and code.isdecimal():
        return Term(len(_TERMS), f"mdc:{code[:12]}")
    return Term(len(_TERMS), re.sub(r"[^a-z0-9]+", "_", f"{system or 'local'}_{code}")[:40])


def possible_channels(system: str | None = None) -> set[str]:
    """The channels that the codes of one system can stand for; by default, those of all systems."""
    found = [term for (its_system, _), term in _TERMS.items() if system in (None, its_system)]
    names = {name for term in found for name in (term.channel, term.otherwise) if name}
    if system in (None, "mdc"):
        names |= {*_NAMES, *_NAMES.values(), *_RATE_BY_SOURCE.values()}
    return with_derived_names(names)


def mdc_unit(code: str) -> str:
    return _UNITS.get(code, f"mdc:{code}")


def as_setting(term: Term) -> Term:
    """The term for a value that the device marks as set, and not measured."""
    name = _NAMES.get(term.channel, term.channel).replace(":", "_")
    return Term(term.rank, name if name in _SETTINGS else f"{name}_setting", unit=term.unit)


def by_source(term: Term, source_mdc: str) -> Term:
    """The term for a heart rate whose source is stated: `hr` is only ever the ECG's, and `pulse` the oximeter's."""
    channel = _RATE_BY_SOURCE.get(source_mdc)
    if term.channel not in ("hr", "pulse", "pulse_any") or channel in (None, term.channel):
        return term
    # It ranks last, so that a row with that channel's own code keeps the channel.
    return Term(len(_TERMS), channel, unit=term.unit, episodic=channel == "nibp_pulse")


def numerics(observations: Iterable[tuple[Term, Value | None, str]]) -> Numerics:
    """Name values that were measured together, each given with its term and unit. None overwrites another."""
    named = Numerics()
    for term, value, unit in sorted(observations, key=lambda observation: observation[0].rank):
        named.set(next(name for name in _names(term, unit) if name and name not in named.values), value, unit)
    if _pulse_is_the_oximeters(named):
        named.set("pulse", named.values["pulse_any"], named.units["pulse_any"])
    return named


def _names(term: Term, unit: str) -> Iterator[str]:
    yield from (name_in_unit(term.channel, unit), term.otherwise)
    # Not `mdc:1234_2`, which the catalogue would read as the code 12342.
    yield from (f"{term.channel.replace(':', '_')}_{n}" for n in count(2))


def _pulse_is_the_oximeters(named: Numerics) -> bool:
    """Whether a pulse without a stated source comes with an SpO2, and with no line that could have given it."""
    has_line = any(name.startswith(("abp_", "art_", "pap_")) for name in named.values)
    return {"pulse_any", "spo2"} <= named.values.keys() and "pulse" not in named.values and not has_line
