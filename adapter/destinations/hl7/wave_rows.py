"""The OBX segments of one waveform in a strip, modelled on IHE's Waveform Content Module."""

from decimal import Decimal

from adapter.core.catalogue import Channel
from adapter.core.entities import Device, Observation
from adapter.core.model import Wave
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.containment import branch_of, path_of
from adapter.destinations.hl7.rows import Row, RowWriter
from adapter.destinations.hl7.settings import Hl7Settings

SNIPPET = "69122^MDC_OBS_WAVE_NONCTS^MDC"
MISSING_COUNT = -32768
_SAMPLE_RATE = "68320^MDC_ATTR_SAMPLE_RATE^MDC"
_PER_SECOND = "264608^MDC_DIM_PER_SEC^MDC"
_RANGE = "68323^MDC_ATTR_DATA_RANGE^MDC"
_MISSING = "197378^MDC_EVT_DATA_MISSING^MDC"
_RESOLUTION = "67945^MDC_ATTR_SA_MSMT_RES^MDC"


class WaveRows(RowWriter):
    def __init__(self, destination: Hl7Settings) -> None:
        super().__init__(destination)
        self._coding = Coding(destination)

    def write(self, channel: Channel, wave: Wave, device: Device) -> list[Row]:
        unit, path = self._coding.unit(Observation(channel, 0, channel.unit)), path_of(channel)
        counts = "^".join(str(MISSING_COUNT if count is None else count) for count in wave.counts)
        parts = [
            ("NA", self._coding.channel(channel), path, counts, unit),
            ("NM", _SAMPLE_RATE, f"{path}.1", _decimal(wave.rate_hz), _PER_SECOND),
            ("NR", _RANGE, f"{path}.2", "-32767^32767", ""),
            ("NM", _MISSING, f"{path}.2.1", str(MISSING_COUNT), ""),
            ("NM", _RESOLUTION, f"{path}.3", _decimal(wave.resolution), unit),
        ]
        status, ending = self._destination.result_status, self._ending("", device)
        rows: list[Row] = [
            (f"{value_type}|{code}|{self._sub_id(its_path)}|{value}|{its_unit}|||||{status}{ending}", None)
            for value_type, code, its_path, value, its_unit in parts
            if value_type != "NR" or self._destination.version >= "2.5"  # older versions lack that type
        ]
        return self._tree(device, {branch_of(channel): rows})


def _decimal(number: float) -> str:
    """A number with all its digits and no exponent."""
    return f"{Decimal(repr(number)).normalize():f}"
