"""The OBX segments of a message of vitals."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adapter.core.catalogue import Channel
from adapter.core.entities import Device, Observation, Vitals
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.containment import Branch, branch_of, path_of
from adapter.destinations.hl7.pressures import combine_pressures
from adapter.destinations.hl7.rows import Row, RowWriter
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.destinations.values import checked_value

SETTING = "MSET^manual-setting^MDC"
_MAX_LAYOUTS = 256


class _Prepared(NamedTuple):
    """All of a reading's row that is the same from one message to the next."""

    position: int
    """Among the device's readings."""
    channel: Channel
    rows_above: Sequence[Row]
    """The rows that name its branch of the device tree, if it is the first on that branch."""
    before_value: str
    after_value: str
    is_usual: bool
    """It is neither a setting nor episodic, so its last fields are those of most rows."""


class ReadingRows(RowWriter):
    def __init__(self, destination: Hl7Settings) -> None:
        super().__init__(destination)
        self._coding = Coding(destination)
        self._layouts: dict[tuple[object, ...], list[_Prepared]] = {}

    def write(self, vitals: Vitals, time: str) -> list[Row]:
        """The rows of all readings, device by device."""
        observations = vitals.observations
        if self._destination.blood_pressure == "combined":
            observations = tuple(combine_pressures(observations))
        if not [it for it in observations if it.device]:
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
        rows = [self._device_row(device, number)] if self._is_pcd else []
        for index, channel, rows_above, before_value, after_value, is_usual in self._layout(observations, number):
            observation, ending = observations[index], usual_ending
            if not is_usual:
                its_time = time if channel.kind == "episodic" else periodic_time
                ending = self._ending(its_time, device, operator, SETTING if channel.is_setting else "")
            value = checked_value(observation) if channel.value_type == "number" else self._text(observation)
            rows += rows_above
            rows.append((f"{before_value}{value}{after_value}{ending}", observation))
        return rows

    def _text(self, observation: Observation) -> str:
        value = checked_value(observation)
        return self._coding.answer(answer) if (answer := observation.answer) else self._escape.text(value)

    def _layout(self, observations: Sequence[Observation], number: int) -> list[_Prepared]:
        """The prepared rows for these readings, in the order in which they are sent."""
        # Hashing a whole Channel is slow. A layout keeps its channels alive, so their ids stay theirs.
        key = number, *[(id(it.channel), it.unit.ucum, it.site_code) for it in observations]
        if (layout := self._layouts.get(key)) is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[key] = list(self._prepare(observations, number))
        return layout

    def _prepare(self, observations: Sequence[Observation], number: int) -> Iterator[_Prepared]:
        branches = [branch_of(it.channel) if self._is_pcd else () for it in observations]
        previous: Branch = ()
        for branch, index in sorted((branch, index) for index, branch in enumerate(branches)):
            observation, channel = observations[index], observations[index].channel
            above = [(text, None) for text in self._branch_rows(branch, number)] if branch != previous else []
            value_type = {"number": "NM", "text": "ST", "coded": self._coded_type}[channel.value_type]
            before = f"{value_type}|{self._coding.measurement(observation)}|{self._sub_id(path_of(channel), number)}|"
            after = f"|{self._coding.unit(observation)}|||||{self._destination.result_status}"
            is_usual = not channel.is_setting and channel.kind != "episodic"
            yield _Prepared(index, channel, above, before, after, is_usual)
            previous = branch
