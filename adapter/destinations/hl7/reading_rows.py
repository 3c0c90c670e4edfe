"""The OBX segments of a message of vitals."""

from typing import NamedTuple

from adapter.core.catalogue import Channel
from adapter.core.entities import Device, Observation, SiteCode, Vitals
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.containment import Branch, branch_of, path_of
from adapter.destinations.hl7.pressures import combine_pressures
from adapter.destinations.hl7.rows import Row, RowWriter
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.destinations.values import checked_value

SETTING = "MSET^manual-setting^MDC"


class _Prepared(NamedTuple):
    """All of a reading's row that is the same from one message to the next."""

    channel: Channel
    branch: Branch
    before_value: str
    after_value: str


class ReadingRows(RowWriter):
    def __init__(self, destination: Hl7Settings) -> None:
        super().__init__(destination)
        self._coding = Coding(destination)
        self._prepared: dict[tuple[str, str, SiteCode | None, int], _Prepared] = {}

    def write(self, vitals: Vitals, time: str) -> list[Row]:
        """The rows of all readings, device by device."""
        observations = vitals.observations
        if self._destination.blood_pressure == "combined":
            observations = tuple(combine_pressures(observations))
        if not any(it.device for it in observations):
            return self._of_device(vitals.device, 1, observations, time, vitals.operator)
        rows = []
        devices = sorted({it.device or vitals.device for it in observations}, key=repr)
        for number, device in enumerate(devices, 1):
            its_own = tuple(it for it in observations if (it.device or vitals.device) == device)
            rows += self._of_device(device, number, its_own, time, vitals.operator)
        return rows

    def _of_device(
        self, device: Device, number: int, observations: tuple[Observation, ...], time: str, operator: str
    ) -> list[Row]:
        # What a person measured is episodic, whatever its channel.
        periodic_time = time if operator or self._destination.obx_time == "always" else ""
        usual_ending = self._ending(periodic_time, device, operator)
        branches: dict[Branch, list[Row]] = {}
        for observation in observations:
            channel, branch, before_value, after_value = self._prepare(observation, number)
            ending = usual_ending
            if channel.is_setting or channel.kind == "episodic":
                its_time = time if channel.kind == "episodic" else periodic_time
                ending = self._ending(its_time, device, operator, SETTING if channel.is_setting else "")
            text = f"{before_value}{self._value(observation)}{after_value}{ending}"
            branches.setdefault(branch, []).append((text, observation))
        return self._tree(device, branches, number)

    def _value(self, observation: Observation) -> str:
        value = checked_value(observation)
        if observation.channel.value_type == "number":
            return value
        return self._coding.answer(answer) if (answer := observation.answer) else self._escape.text(value)

    def _prepare(self, observation: Observation, number: int) -> _Prepared:
        channel = observation.channel
        key = channel.name, observation.unit.ucum, observation.site_code, number  # hashing a whole Channel is slow
        row = self._prepared.get(key)
        if row is None or row.channel is not channel:
            value_type = {"number": "NM", "text": "ST", "coded": self._coded_type}[channel.value_type]
            before = f"{value_type}|{self._coding.measurement(observation)}|{self._sub_id(path_of(channel), number)}|"
            after = f"|{self._coding.unit(observation)}|||||{self._destination.result_status}"
            row = self._prepared[key] = _Prepared(channel, branch_of(channel) if self._is_pcd else (), before, after)
        return row
