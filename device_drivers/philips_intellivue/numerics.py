"""Numerics: the continuous ones of each poll together, and each single measurement once."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from adapter.driver import Readings
from device_drivers.multiparameter.naming import Numerics
from device_drivers.philips_intellivue import codes, fields
from device_drivers.philips_intellivue.fields import Attribute, Attributes, State, one_or_many, read_time
from device_drivers.philips_intellivue.messages import ObjectKey, PollResult

_MOST_REMEMBERED = 256


class _Observation(NamedTuple):
    channel: str
    value: float | None
    unit: str


@dataclass
class _Numeric:
    """One of the monitor's objects, such as a pressure with its three values."""

    observations: list[_Observation]
    state: int
    measured: datetime | None

    @classmethod
    def read(cls, attributes: Attributes) -> "_Numeric":
        numeric = cls([], 0, read_time(attributes[Attribute.MEASURED]) if Attribute.MEASURED in attributes else None)
        for item in one_or_many(attributes, Attribute.OBSERVATION, Attribute.OBSERVATIONS):
            physio_id, state, unit, number = item.take("3H4s")
            value = fields.read_float(number) if fields.is_valid(state) else None
            numeric.observations.append(_Observation(codes.numeric_name(physio_id), value, codes.unit_name(unit)))
            numeric.state |= state
        return numeric

    @property
    def is_episodic(self) -> bool:
        return bool(self.measured) or any(each.channel in codes.EPISODIC for each in self.observations)

    @property
    def is_result(self) -> bool:
        return not self.state & State.EARLY_ESTIMATE and any(each.value is not None for each in self.observations)

    def repeats(self, earlier: "_Numeric") -> bool:
        if self.measured and self.measured == earlier.measured:
            return True
        # While a cuff inflates, the numbers of the last result are no new one, whatever time they carry.
        may_be_held = not self.measured or self.state & State.IN_PROGRESS
        return bool(may_be_held) and self.observations == earlier.observations


class NumericsDecoder:
    def __init__(self) -> None:
        self._results: dict[ObjectKey, _Numeric | None] = {}
        """The last result of each episodic object that has been seen."""
        self._undated: set[ObjectKey] = set()
        """Those whose result was found, not seen to arrive, and waits for the monitor's clock to tell its age."""

    def decode(self, poll: PollResult, time: datetime | None, demo: bool, follows_last_poll: bool) -> list[Readings]:
        """Returns a poll's readings. With `follows_last_poll` no poll was missed, so a changed result is new."""
        numerics = {key: _Numeric.read(attributes) for key, attributes in poll.objects}
        demo = demo or any(numeric.state & State.DEMO for numeric in numerics.values())
        continuous = Numerics()
        episodic: defaultdict[datetime | None, Numerics] = defaultdict(Numerics)
        # In the order of their handles, so that two sensors of a kind keep their names from poll to poll.
        for key, numeric in sorted(numerics.items()):
            measured = numeric.measured if time else None
            if not numeric.is_episodic:
                gathered = continuous
            elif self._should_output(key, numeric, bool(measured), follows_last_poll):
                gathered = episodic[measured]
            else:
                continue
            for observation in numeric.observations:
                gathered.add(*observation)
        results = [each.readings(time, measured=at, new=not at, demo=demo) for at, each in episodic.items()]
        return [continuous.readings(time, demo=demo), *results] if continuous.values else results

    def _should_output(self, key: ObjectKey, numeric: _Numeric, has_known_age: bool, follows_last_poll: bool) -> bool:
        if len(self._results) > _MOST_REMEMBERED:
            self._results, self._undated = {}, set()
        seen_arriving = follows_last_poll and key in self._results
        earlier = self._results.setdefault(key, None)
        if not numeric.is_result:
            return False
        if earlier and numeric.repeats(earlier):
            is_due = has_known_age and key in self._undated and numeric.measured == earlier.measured
        else:
            is_due = has_known_age or seen_arriving
            self._results[key] = numeric
            self._undated.add(key)
        if is_due:
            self._undated.remove(key)
        return is_due
