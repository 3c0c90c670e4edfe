"""A ventilator in volume control. It raises its apnoea alarm at a rate of 0, and is in standby without a rate."""

import math
from collections.abc import Iterator
from datetime import datetime

from adapter.driver import Simulator, Source, Splitter
from device_drivers.puritan_bennett.alarms import ALARM_FIELDS
from device_drivers.puritan_bennett.framing import Layout, Reply
from device_drivers.puritan_bennett.options import PuritanBennettOptions
from device_drivers.puritan_bennett.values import QUANTITIES
from device_drivers.puritan_bennett.waveforms import RATE_HZ

_LAYOUTS: dict[bytes, Layout] = {b"SNDF": "miscf", b"SNDA": "misca"}
_BREATH_SAMPLES = 4 * RATE_HZ
_INSPIRATION_SAMPLES = RATE_HZ
_MEASURED = {"rr": 15, "vt_exp": 480, "paw_peak": 22, "paw_mean": 9.5, "peep": 5, "fio2": 40, "compliance_dyn": 35}
"""In the catalogue's units, for what the simulated patient lacks."""
_FIXED = {
    "vent_mode": "A/C",
    "vent_type_setting": "INVASIVE",
    "mandatory_type_setting": "VC",
    "ie_ratio": "1:3.00",
    "rr_setting": "12.0",
    "vt_setting": "0.500",
    "fio2_setting": "40",
    "peep_setting": "5.0",
}


class PuritanBennettSimulator(Simulator[PuritanBennettOptions]):
    def __init__(
        self, options: PuritanBennettOptions, source: Source, started: datetime, datagrams: bool = False
    ) -> None:
        super().__init__(options, source, started, datagrams)
        self._splitter = Splitter(limit=16)
        self._samples_sent = 0

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[bytes]:
        for request in self._splitter.feed(data):
            if self.options.port == "dci" and isinstance(request, bytes) and request in _LAYOUTS:
                yield self._reply(_LAYOUTS[request], now_ms).to_bytes()
            else:
                self.complaints.append("a request that this port does not know")

    def on_tick(self, now_ms: int) -> Iterator[bytes]:
        if self.options.port == "waveform":
            due = range(self._samples_sent, now_ms * RATE_HZ // 1000)
            self._samples_sent = due.stop
            if due:
                yield "".join(map(_waveform_lines, due)).encode()

    def _reply(self, layout: Layout, now_ms: int) -> Reply:
        patient = {**_MEASURED, **self.source(now_ms)}
        rate, volume = patient["rr"], patient["vt_exp"]
        numbers = {channel: patient[channel] for channel in _MEASURED} | {"rr_total": rate}
        if rate is not None and volume is not None:
            numbers |= {"vt_exp": volume / 1000, "mv_exp": rate * volume / 1000}
        texts = {channel: f"{value:.3f}"[:6] for channel, value in numbers.items() if value is not None} | _FIXED
        if rate is None:
            texts["vent_mode"] = "STDBY"

        fields = {6: "840 SIMULATED"}
        for number, quantity in QUANTITIES[layout].items():
            fields[number] = "0.0" if quantity.kind == "manoeuvre" else texts.get(quantity.channel, "")
        active = "HIGH" if layout == "miscf" else "ALARM"
        for number, alarm in ALARM_FIELDS[layout].items():
            fields[number] = active if alarm["key"] == "apnoea" and rate == 0 else "NORMAL"
        return Reply(layout, fields)


def _waveform_lines(sample: int) -> str:
    breath, place = divmod(sample, _BREATH_SAMPLES)
    if place < _INSPIRATION_SAMPLES:
        flow, pressure = 30.0, 10 + 12 * place / _INSPIRATION_SAMPLES
    else:
        flow, pressure = -60 * math.exp((_INSPIRATION_SAMPLES - place) / 25), 5.0
    start = f"BS, S:{breath + 1},\n" if place == 0 else ""
    end = "BE\n" if place == _BREATH_SAMPLES - 1 else ""
    return f"{start}{flow:.2f}, {pressure:.2f}\n{end}"
