"""A monitor's reports. `vitalgate simulate` gives them to a real provider of the library, which sends them on."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from adapter.driver import Section, Simulator, Source
from device_drivers.multiparameter.patient import Cuff, curve, is_desaturated
from device_drivers.sdc.report import AlertCondition, Coded, Metric, Report

_PERIOD_MS = 1000
_PLETH_HZ = 50
# Channel: the MDC codes of its term and its unit.
_LIVE = {
    "hr": ("147842", "264864"),
    "spo2": ("150456", "262688"),
    "pulse": ("149530", "264864"),
    "rr": ("151562", "264928"),
    "temp": ("150364", "268192"),
}
_CUFF = {"nibp_sys": ("150021", "266016"), "nibp_dia": ("150022", "266016"), "nibp_mean": ("150023", "266016")}
_LOW_SPO2 = AlertCondition("spo2-low", Coded("196670"), text="SpO2 low", priority="Me", sources=("spo2",))


class SdcSimulator(Simulator[Section]):
    def __init__(self, options: Section, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._cuff = Cuff(source)
        self._due_ms = 0

    def on_tick(self, now_ms: int) -> list[bytes]:
        if now_ms < self._due_ms:
            return []
        self._due_ms = now_ms + _PERIOD_MS
        self._cuff.update(now_ms)
        vitals, now_s = self.source(now_ms), self.started.timestamp() + now_ms / 1000
        metrics = _metrics(_LIVE, vitals, now_s, "Cont")
        metrics += _metrics(_CUFF, self._cuff.result, self.started.timestamp() + self._cuff.measured_ms / 1000, "Intr")
        samples = tuple(round(each, 3) for each in curve("pleth", vitals, now_ms, _PLETH_HZ, _PLETH_HZ) or ())
        pleth = Metric("pleth", Coded("150452"), unit=Coded("262656"), sample_period=1 / _PLETH_HZ, validity="Vld")
        metrics.append(msgspec.structs.replace(pleth, samples=samples, time=now_s - 1))
        report = Report(metrics=tuple(metrics), alerts=(_LOW_SPO2,) if is_desaturated(vitals) else ())
        return [msgspec.json.encode(report) + b"\n"]


def _metrics(
    codes: Mapping[str, tuple[str, str]], values: Mapping[str, float | None], time: float, availability: str
) -> list[Metric]:
    return [
        Metric(
            handle=channel,
            type=Coded(code),
            unit=Coded(unit),
            availability=availability,
            value=values[channel],
            validity="NA" if values[channel] is None else "Vld",
            time=time,
        )
        for channel, (code, unit) in codes.items()
        if channel in values
    ]
