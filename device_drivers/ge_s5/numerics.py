"""Numerics: the continuous ones of each record together, and each single measurement once."""

import struct
from datetime import datetime

from adapter.driver import Readings
from device_drivers.ge_s5 import codes
from device_drivers.ge_s5.groups import BASIC_CLASS, Group, scaled
from device_drivers.multiparameter.naming import Numerics, with_derived_names

Values = dict[str, tuple[float | None, str]]

CUFF_IS_OLD = 0x100
_CUFF_IS_MEASURING, _CUFF_IS_CALIBRATING = 0x20, 0x80
_OUTPUT_IS_OLD, _WEDGE_IS_OLD = 1, 2
_CONTINUOUS_OUTPUT = 2
_ECG_SOURCES, _NO_SOURCE = (1, 9), 0
_RATE_FROM_CO2 = 1
ECG_RATE_OFFSET = 226
_FIRST_MODERN_LEVEL = 8


class NumericsDecoder:
    def __init__(self) -> None:
        self._cuff, self._output, self._wedge = _RepeatedResult(), _RepeatedResult(), _RepeatedResult()

    def decode(self, groups: list[Group], classes: dict[int, bytes], level: int, time: datetime) -> list[Readings]:
        continuous, results = Numerics(), []
        for group in groups:
            if not group.is_present:
                continue
            values = group.numerics()
            match group.layout.name:
                case "ecg":
                    values |= _heart_rate(group, classes[BASIC_CLASS], level) | _st_levels(group)
                case "co2":
                    values |= _partial_pressures(group, level)
                case "st":  # the same levels as the ECG group's, for more leads
                    for channel in values.keys() & continuous.values.keys():
                        if (level_and_unit := values.pop(channel))[0] is not None:
                            continuous.set(channel, *level_and_unit)
                case "nibp":
                    results += self._cuff_result(group, values, time)
                    continue
                case "output":
                    results += self._take_output_results(group, values, time)
            for channel, (value, unit) in values.items():
                continuous.add(channel, value, unit)
        return [continuous.readings(time), *results]

    def _cuff_result(self, group: Group, values: Values, time: datetime) -> list[Readings]:
        pressures = [value for value, unit in values.values() if unit == "mm[Hg]"]
        if group.label & _CUFF_IS_CALIBRATING or (group.label & _CUFF_IS_MEASURING and None in pressures):
            return []
        return self._cuff.if_new(values, pressures, bool(group.label & CUFF_IS_OLD), time)

    def _take_output_results(self, group: Group, values: Values, time: datetime) -> list[Readings]:
        """Moves the single cardiac output and wedge results out of `values`, and returns those that are new."""
        wedge = values.pop("pawp")
        results = self._wedge.if_new({"pawp": wedge}, [wedge[0]], bool(group.label & _WEDGE_IS_OLD), time)
        output, is_old = values.pop("cardiac_output"), bool(group.label & _OUTPUT_IS_OLD)
        if group.label >> 2 & 7 == _CONTINUOUS_OUTPUT:
            values["cardiac_output_cont"] = None if is_old else output[0], output[1]
            return results
        bolus = {"cardiac_output": output, "rv_ejection_fraction": values.pop("rv_ejection_fraction")}
        return results + self._output.if_new(bolus, [output[0]], is_old, time)


class _RepeatedResult:
    """A result that the monitor repeats until the next. All it tells of its age is whether it is over a minute."""

    def __init__(self) -> None:
        self._last: list[float | None] | None = None
        self._was_old = False

    def if_new(self, values: Values, result: list[float | None], is_old: bool, time: datetime) -> list[Readings]:
        if all(value is None for value in result):
            self._last = self._last or result
            return []
        last, was_old = self._last, self._was_old
        self._last, self._was_old = result, is_old
        if is_old or (result == last and not was_old):
            return []
        numerics = Numerics()
        for channel, (value, unit) in values.items():
            numerics.set(channel, value, unit)
        # A result found on connecting may have been output before; the daemon checks for that.
        return [numerics.readings(time, new=last is not None)]


def possible_channels() -> set[str]:
    """The channels of the tables, under each label that a group can have, and those that this module works out."""
    in_tables = (
        field.channel.format(label=label)
        for layout in codes.LAYOUTS
        for field in layout.fields
        for label in codes.label_names(layout.name) or [""]
    )
    st_levels = (f"st_{lead}" for lead in codes.label_names("lead"))
    return with_derived_names([*in_tables, *st_levels, "hr", "pulse_any", "etco2", "fico2", "cardiac_output_cont"])


def leads(ecg: Group) -> dict[int, str]:
    """The lead of each of the three ECG channels that has one, by the channel's number."""
    selected = {1: ecg.label >> 8 & 0xF, 2: ecg.label >> 4 & 0xF, 3: ecg.label & 0xF}
    return {number: codes.label_name("lead", code) for number, code in selected.items() if code}


def ambient_mmhg(co2: Group) -> float | None:
    return scaled(co2.counts[3], 10) or None


def _heart_rate(ecg: Group, basic: bytes, level: int) -> Values:
    """Returns the heart rates. The displayed rate can come from any source, but `hr` is only ever the ECG's."""
    source = ecg.status >> 3 & 0xF
    if source in _ECG_SOURCES:
        return {"hr": (ecg.value(0), "/min")}
    is_known = ecg.is_measuring and level >= _FIRST_MODERN_LEVEL
    rates: Values = {"hr": (scaled(*struct.unpack_from("<h", basic, ECG_RATE_OFFSET)) if is_known else None, "/min")}
    return rates if source == _NO_SOURCE else rates | {"pulse_any": (ecg.value(0), "/min")}


def _st_levels(ecg: Group) -> Values:
    return {f"st_{lead}": (ecg.value(number, 100), "mm") for number, lead in reversed(leads(ecg).items())}


def _partial_pressures(co2: Group, level: int) -> Values:
    values: Values = {}
    ambient = ambient_mmhg(co2)
    for position, channel in enumerate(("etco2", "fico2")):
        percent = co2.value(position, 100)
        values[channel] = None if percent is None or ambient is None else round(percent * ambient / 100, 1), "mm[Hg]"
    if level < _FIRST_MODERN_LEVEL and co2.label & 7 != _RATE_FROM_CO2:
        values["rr_co2"] = None, "/min"
    return values
