"""A Servo-u, or with `dialect = "cie"` a Servo-i, in volume control.

It raises its apnoea alarm at a rate of 0, and is in standby without a rate. Like the newer versions it then still
answers a poll for breath values.
"""

import re
from collections.abc import Iterator
from datetime import datetime

from adapter.driver import Simulator, Source
from device_drivers.getinge_servo import framing, tables
from device_drivers.getinge_servo.decoding import NO_VALUE, NO_VALUE_IN_TEXT
from device_drivers.getinge_servo.framing import ErrorCode, binary_frame, text_frame
from device_drivers.getinge_servo.options import ServoOptions
from device_drivers.getinge_servo.simulated_curves import SAMPLE_PERIOD_MS, CurveStream
from device_drivers.getinge_servo.tables import Dialect, Scale

_LIST_DELAY_MS = 500
_LONGEST_COMMAND = 256
_MODE = "Volume control"
_MEASURED = {"rr": 15, "vt_exp": 480, "paw_peak": 22, "paw_mean": 9.5, "peep": 5, "fio2": 40}
"""In the catalogue's units, for what the simulated patient lacks."""
_FIXED = {"ie_ratio": 0.33, "rr_setting": 12, "vt_setting": 500, "peep_setting": 5, "fio2_setting": 40}
_NEWEST_GAINS = {"mv_insp": 0.01, "mv_exp": 0.01, "etco2": 1, "ie_ratio": 0.01}
"""Where the gain depends on the protocol version."""
_UNIT_CODES = {unit: code for code, unit in tables.UNITS.items()}


class ServoSimulator(Simulator[ServoOptions]):
    def __init__(self, options: ServoOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._dialect: Dialect = options.dialect or "sci"
        self._rows = tables.VALUES[self._dialect]
        self._scales = tables.FIXED_SCALES[self._dialect] | {
            number: Scale(_NEWEST_GAINS[row["channel"]], 0, row["unit"])
            for number, row in self._rows.items()
            if row["channel"] in _NEWEST_GAINS
        }
        self._command = b""
        self._lists: dict[str, list[int]] = {}
        self._defined_ms = 0
        self._stream: CurveStream | None = None
        self._streamed_alarms: list[int] = []

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[bytes]:
        for part in re.findall(rb"\x1b|[^\x1b\x04]*\x04|[^\x1b\x04]+", data):
            if part == framing.ESCAPE:
                self._command, self._stream = b"", None
                if self._dialect == "sci":
                    yield text_frame(f"ER{ErrorCode.ABORTED}")
            elif self._stream is None:
                self._command = (self._command + part)[-_LONGEST_COMMAND:]
                if part.endswith(framing.EOT):
                    frame, self._command = self._command, b""
                    yield from filter(None, [self._answer(frame, now_ms)])

    def on_tick(self, now_ms: int) -> Iterator[bytes]:
        if self._stream is None:
            return
        if self._patient(now_ms)["rr_total"] is None:
            stream, self._stream = self._stream, None
            yield stream.end_block() + binary_frame(framing.ERROR + bytes([ErrorCode.STANDBY]))
            return
        data, breath_is_over = self._stream.advance(now_ms)
        if breath_is_over:
            data += binary_frame(b"B" + _words(self._raws("B", now_ms)))
        letter = "E" if "E" in self._lists else "A"
        if (alarms := self._raws(letter, now_ms)) != self._streamed_alarms:
            self._streamed_alarms = alarms
            payload = _words(alarms) if self._dialect == "sci" else bytes(alarms)
            data += self._stream.end_block() + binary_frame(letter.encode() + payload)
        if data:
            yield data

    def _answer(self, frame: bytes, now_ms: int) -> bytes:
        if not framing.is_checked_text(frame):
            self.complaints.append("a command with a bad checksum")
            return text_frame(f"ER{ErrorCode.BAD_CHECKSUM}")
        name, argument = frame[:4].decode(), frame[4:-3].decode()
        if name in ("RCTY", "SPVE"):
            self._lists = {}
        texts = {
            "RCTY": "SERVO-U0" if self._dialect == "sci" else "Servo-i0",
            "RHVE": tables.NEWEST_VERSION[self._dialect],
            "SPVE": "*",
            "RSEN": "SIMULATED",
        }
        match name:
            case "RCCO":
                return text_frame(self._channels_on_offer())
            case "SDAD":
                self._lists[argument[:1]] = [int(number) for number in re.findall(r"\d{3}", argument)]
                self._defined_ms = now_ms
                return text_frame("*")
            case "RADA" | "RADC":
                return self._acquire(argument or "C", now_ms)
            case _ if name in texts:
                return text_frame(texts[name])
        self.complaints.append("a command that it does not know")
        return text_frame(f"ER{ErrorCode.UNKNOWN_COMMAND}")

    def _channels_on_offer(self) -> str:
        entries = [f"{SAMPLE_PERIOD_MS:03}"]
        for number in sorted([*self._rows, *tables.ALARMS[self._dialect]]):
            scale = self._scales.get(number)
            described = (
                f"{_scientific(scale.gain)},{_scientific(scale.offset)},{_UNIT_CODES[scale.unit]}" if scale else ""
            )
            entries.append(
                f"{number:03},{described or '----------,----------,--'},--" + ",--" * (self._dialect == "cie")
            )
        return ";".join(entries) + ";"

    def _acquire(self, letter: str, now_ms: int) -> bytes:
        if not self._lists.get(letter):
            return self._error(ErrorCode.NO_CHANNEL_LIST)
        if now_ms - self._defined_ms < _LIST_DELAY_MS:
            self.complaints.append("a poll before the lists were in force")
        if letter in "SC" and self._patient(now_ms)["rr_total"] is None:
            return self._error(ErrorCode.STANDBY)
        if letter == "C":
            curves = [(self._rows[number]["channel"], self._scales[number]) for number in self._lists["C"]]
            self._stream = CurveStream(curves, now_ms)
            return b""
        if self._dialect == "sci":
            return binary_frame(_words(self._raws(letter, now_ms)))
        width = 1 if letter in "AE" else 4
        return text_frame("".join(f"{min(raw, NO_VALUE_IN_TEXT):0{width}}" for raw in self._raws(letter, now_ms)))

    def _error(self, code: ErrorCode) -> bytes:
        return binary_frame(framing.ERROR + bytes([code])) if self._dialect == "sci" else text_frame(f"ER{code}")

    def _patient(self, now_ms: int) -> dict[str, float | None]:
        patient = {**_MEASURED, **self.source(now_ms)}
        rate, volume = patient["rr"], patient["vt_exp"]
        minute_volume = None if rate is None or volume is None else rate * volume / 1000
        return {**patient, **_FIXED, "rr_total": rate, "mv_exp": minute_volume}

    def _raws(self, letter: str, now_ms: int) -> list[int]:
        patient, numbers = self._patient(now_ms), self._lists.get(letter, [])
        if letter in "AE":
            active = 0x0301 if self._dialect == "sci" else 1
            apnoea = {each for each, row in tables.ALARMS[self._dialect].items() if row["event"] == "MDC_EVT_APNEA"}
            return [active * (patient["rr_total"] == 0 and each in {*apnoea, tables.ANY_ALARM}) for each in numbers]
        return [self._raw(number, patient) for number in numbers]

    def _raw(self, number: int, patient: dict[str, float | None]) -> int:
        channel = self._rows[number]["channel"] if number in self._rows else ""
        if channel == "vent_mode":
            return next(code for code, mode in tables.MODES[self._dialect].items() if mode == _MODE)
        value = patient.get(channel)
        return NO_VALUE if value is None else self._scales[number].raw(value)


def _words(raws: list[int]) -> bytes:
    return b"".join(raw.to_bytes(2) for raw in raws)


def _scientific(number: float) -> str:
    """Format a number with four digits, as `+2000E-004`."""
    mantissa, exponent = f"{number:+.3E}".split("E")
    return f"{mantissa.replace('.', '')}E{int(exponent) - 3:+04}"
