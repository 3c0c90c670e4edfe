"""A monitor of any of the four families; Mindray PCD-01 unless `family` names another.

Where the real one would hang up on a host, it complains and starts again. Datagrams and MQTT payloads
need no answer.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from adapter.driver import Simulator, Source
from adapter.driver.hl7 import Deframer, frame
from device_drivers.hl7_monitor.messages import LONGEST_MESSAGE
from device_drivers.hl7_monitor.options import Hl7MonitorOptions

_REPORT_MS = 1000
_REPEAT_MS = 5000
_MOST_ATTEMPTS = 3
_HANG_UP_MS = 10_000

# Channel: the MDC numbers of its term and unit, Nihon Kohden's code and unit, and Mindray's code and module.
_LIVE = {
    "hr": (147842, 264864, "001000", "bpm", 101, 2101),
    "spo2": (150456, 262688, "007000", "%", 160, 2103),
    "pulse": (149530, 264864, "007001", "/min", 161, 2103),
    "rr": (151578, 264928, "", "", 151, 2102),
    "temp": (150368, 268192, "014000", "C", 200, 2104),
}
_CUFF = {
    "nibp_sys": (150301, 266016, "009000", "mmHg", 170, 2105),
    "nibp_dia": (150302, 266016, "009001", "mmHg", 171, 2105),
    "nibp_mean": (150303, 266016, "009002", "mmHg", 172, 2105),
}
_Values = Mapping[str, float | None]


class Hl7MonitorSimulator(Simulator[Hl7MonitorOptions]):
    def __init__(self, options: Hl7MonitorOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._deframer = Deframer(LONGEST_MESSAGE, binary=True)
        self._bed = options.monitor_bed or "SIM^^1"
        self._cuff: tuple[_Values, str] = ({}, "")
        self._due_ms = self._count = self._attempts = 0
        self._unacknowledged = b""
        self._heard_ms: int | None = None
        self._queried = self._introduced = False

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[bytes]:
        for found, error in self._deframer.feed(data):
            if error:
                self.complaints.append(error.value)
            elif self.options.family != "mindray-pds":
                self._on_acknowledgement(found, now_ms)
            elif b"|ORU^R01|106|" in found:
                self._heard_ms = now_ms
            elif b"|QRY^R02|1203|" in found and b"\rQRD|" in found and b"\rQRF|MON|" in found:
                self._queried = True
            else:
                self.complaints.append("neither a keep-alive nor a query")
        yield from ()

    def on_tick(self, now_ms: int) -> Iterator[bytes]:
        if now_ms >= self._due_ms:
            yield from self._pds_messages(now_ms) if self.options.family == "mindray-pds" else self._report(now_ms)

    def _on_acknowledgement(self, answer: bytes, now_ms: int) -> None:
        if f"MSA|AA|{self._count}".encode() not in answer.split(b"\r"):
            self.complaints.append("an answer that does not accept the last message")
        elif self._unacknowledged:
            self._settle(now_ms)

    def _report(self, now_ms: int) -> Iterator[bytes]:
        if self._unacknowledged and self._attempts == _MOST_ATTEMPTS:
            self.complaints.append("no acknowledgement after three attempts")
            self._unacknowledged = b""
        if not self._unacknowledged:
            self._count += 1
            self._unacknowledged, self._attempts = _framed(*self._segments(now_ms)), 0
        self._attempts += 1
        self._due_ms = now_ms + _REPEAT_MS
        yield self._unacknowledged
        if self.datagrams:
            self._settle(now_ms)

    def _settle(self, now_ms: int) -> None:
        self._unacknowledged, self._due_ms = b"", max(self._due_ms - _REPEAT_MS + _REPORT_MS, now_ms)

    def _segments(self, now_ms: int) -> Iterator[str]:
        family = self.options.family or "mindray-pcd"
        time, live = self._observe(now_ms)
        sender, sent, version = {
            "mindray-pcd": ("SIMULATOR^0200000000000001^EUI-64", time, "2.6"),
            "nihon-kohden": ("NIHON KOHDEN", time, "2.4"),
            "philips": ("", "", "2.3"),
        }[family]
        yield rf"MSH|^~\&|{sender}||||{sent}||ORU^R01|{self._count}|P|{version}"
        yield f"PV1||I|{self._bed}"
        for values, measured in filter(lambda report: report[0], ((live, time), self._cuff)):
            yield f"OBR|||||||{measured}"
            for channel, value in values.items():
                mdc, mdc_unit, code, unit, *_ = (_LIVE | _CUFF)[channel]
                text = "" if value is None else f"{value:g}"
                if family == "mindray-pcd":
                    flag, status = ("", "R") if text else ("INV", "X")
                    yield f"OBX||NM|{mdc}^^MDC|1.1.1.{mdc}|{text}|{mdc_unit}^^MDC||{flag}|||{status}|||{measured}"
                elif text and family == "philips":
                    yield f"OBX||NM|{_mdil(mdc)}|0|{text}|{_mdil(mdc_unit)}|||||F"
                elif text and code:
                    yield f"OBX||NM|{code}^|1|{text}|{unit}|||||F|||{measured}"

    def _pds_messages(self, now_ms: int) -> Iterator[bytes]:
        self._due_ms = now_ms + _REPORT_MS
        if self._heard_ms is None or self.datagrams:
            self._heard_ms = now_ms
        if now_ms - self._heard_ms > _HANG_UP_MS:
            self.complaints.append("no keep-alive for 10 s")
            self._heard_ms, self._queried, self._introduced = None, False, False
        if not self._introduced:
            self._introduced = True
            unit, _, bed = self._bed.replace("^^", "^").rpartition("^")
            yield _pds(103, f"PV1||I|^^{unit}&{bed}&2130706433&4601")
        if not (self._queried or self.datagrams):
            return
        _, live = self._observe(now_ms)
        cuff, measured = self._cuff
        messages: dict[tuple[int, int], list[str]] = {}
        for kind, values, tail in ((204, live, ""), (503, cuff, f"||APERIODIC|{measured}")):
            for channel, value in values.items():
                *_, code, module = (_LIVE | _CUFF)[channel]
                row = f"OBX||NM|{code}^|{module}|{-100 if value is None else value:g}||||||F{tail}"
                messages.setdefault((kind, module), []).append(row)
        yield from (_pds(kind, *rows) for (kind, _), rows in messages.items())

    def _observe(self, now_ms: int) -> tuple[str, _Values]:
        """The time and the live values. The cuff keeps its time until its result changes."""
        patient, clock = self.source(now_ms), self.started + timedelta(milliseconds=now_ms)
        time = clock.strftime("%Y%m%d%H%M%S%z" if self.options.family in (None, "mindray-pcd") else "%Y%m%d%H%M%S")
        cuff = {channel: patient[channel] for channel in _CUFF if channel in patient}
        if cuff != self._cuff[0]:
            self._cuff = cuff, time
        return time, {channel: patient[channel] for channel in _LIVE if channel in patient}


def _mdil(mdc: int) -> str:
    return f"{mdc >> 16:04x}-{mdc & 0xFFFF:04x}^^MDIL"


def _framed(*segments: str) -> bytes:
    return frame("".join(f"{segment}\r" for segment in segments).encode("latin-1", "replace"))


def _pds(kind: int, *segments: str) -> bytes:
    return _framed(rf"MSH|^~\&|||||||ORU^R01|{kind}|P|2.3.1|", *segments)
