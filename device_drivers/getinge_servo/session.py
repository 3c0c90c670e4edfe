"""What the driver asks in each state, and what it learns from the reply. A session begins when a model names itself."""

import re
from collections.abc import Iterator, Sequence

from adapter.driver import Fault, Identity, Output, Readings
from device_drivers.getinge_servo import decoding, tables
from device_drivers.getinge_servo.channels import ChannelLists
from device_drivers.getinge_servo.conversation import State
from device_drivers.getinge_servo.decoding import Malformed
from device_drivers.getinge_servo.framing import ABSOLUTE, PHASE, Form
from device_drivers.getinge_servo.tables import Dialect, Group

_DEFINITIONS: dict[State, tuple[str, Group]] = {
    State.DEFINING_SETTINGS: ("S", "settings"),
    State.DEFINING_BREATH: ("B", "breath"),
    State.DEFINING_EXTENDED_ALARMS: ("E", "alarms"),
    State.DEFINING_ALARMS: ("A", "alarms"),
    State.DEFINING_CURVES: ("C", "curves"),
}
_POLLS = (State.POLLING_SETTINGS, State.POLLING_BREATH, State.POLLING_ALARMS)
_QUESTIONS = {
    State.READING_MODEL: "RCTY",
    State.READING_VERSION: "RHVE",
    State.READING_SERIAL: "RSEN",
    State.READING_CHANNELS: "RCCO",
    State.POLLING_SETTINGS: "RADAS",
    State.POLLING_BREATH: "RADAB",
}


class Session:
    def __init__(self, channels: ChannelLists, model: str = "", waveforms: Sequence[str] = ()) -> None:
        self._channels = channels
        self._model = model
        self._waveforms = waveforms
        self._serial: str | None = None
        self._version = ""
        self._alarm_letter = ""
        """Which alarm list the ventilator has accepted. Only CIE has E, which also shows silenced alarms."""
        self._settings = Readings({})
        """The last ones read. They go out with each set of breath values."""
        self._in_standby = False

    @property
    def _dialect(self) -> Dialect:
        return self._channels.dialect

    def command(self, state: State) -> str | None:
        """The command to send in this state; None if there is nothing to ask."""
        if state in _DEFINITIONS:
            letter, group = _DEFINITIONS[state]
            numbers = self._channels.lists[group]
            unwanted = (letter == "E" and self._dialect == "sci") or (letter == "A" and self._alarm_letter)
            return None if unwanted or not numbers else f"SDAD{letter}" + "".join(f"{each:03}" for each in numbers)
        match state:
            case State.SETTING_VERSION:
                return f"SPVE{self._version}"
            case State.POLLING_ALARMS:
                return f"RADA{self._alarm_letter}" if self._alarm_letter else None
            case State.STREAMING:
                return "RADC" if self._channels.lists["curves"] and not self._in_standby else None
        return _QUESTIONS[state]

    def reply_form(self, state: State) -> Form:
        if state in (State.STREAMING, State.OVERHEARING):
            return Form.BLOCKS
        return Form.WORDS if state in _POLLS and self._dialect == "sci" else Form.TEXT

    def read_reply(self, state: State, payload: bytes) -> Iterator[Output]:
        match state:
            case State.READING_VERSION if payload.isdigit() and len(payload) == len(
                tables.NEWEST_VERSION[self._dialect]
            ):
                self._version = min(payload.decode(), tables.NEWEST_VERSION[self._dialect])
            case State.READING_SERIAL if re.fullmatch(rb"[ -~]{0,40}", payload):
                self._serial = payload.decode().strip() or None
            case State.READING_CHANNELS:
                yield from self._choose_channels(payload)
                yield Identity(self._serial, self._model)
            case State.POLLING_SETTINGS:
                self._in_standby = False
                yield from self._read_settings(self._polled(payload, width=4))
            case State.POLLING_BREATH:
                yield from self._read_breath(self._polled(payload, width=4))
            case State.POLLING_ALARMS:
                yield self._channels.alarms(self._polled(payload, width=1))
            case _ if payload == b"*" and (state is State.SETTING_VERSION or state in _DEFINITIONS):
                if state in (State.DEFINING_EXTENDED_ALARMS, State.DEFINING_ALARMS):
                    self._alarm_letter = _DEFINITIONS[state][0]
            case _:
                raise Malformed

    def read_block(self, block: bytes) -> Iterator[Output]:
        kind, payload = block[:1], block[1:]
        if kind in (ABSOLUTE, PHASE):
            yield from self._channels.waveforms(block)
        elif kind == b"B":
            yield from self._read_breath(decoding.words(payload))
        elif kind == b"S":
            yield from self._read_settings(decoding.words(payload))
            yield self._settings
        elif kind in (b"A", b"E"):
            yield self._channels.alarms(decoding.words(payload) if self._dialect == "sci" else list(payload))
        else:
            yield Fault("block of a kind that is not read")

    def enter_standby(self) -> Readings:
        self._in_standby = True
        self.forget_settings()
        return self._channels.standby()

    def forget_settings(self) -> None:
        self._settings = Readings({})

    def _polled(self, payload: bytes, width: int) -> list[int]:
        return decoding.words(payload) if self._dialect == "sci" else decoding.decimals(payload, width)

    def _choose_channels(self, payload: bytes) -> Iterator[Fault]:
        period_ms, offered = decoding.offered_channels(payload)
        groups: tuple[Group, ...] = ("settings", "breath", "alarms", "curves")
        lists = {group: [each for each in tables.numbers(self._dialect, group) if each in offered] for group in groups}
        rows = tables.VALUES[self._dialect]
        lists["curves"] = [each for each in lists["curves"] if period_ms and rows[each]["channel"] in self._waveforms]
        if not lists["settings"] or not lists["breath"]:
            raise Malformed
        if not lists["alarms"]:
            yield Fault("no alarm channel on offer")
        if len(lists["curves"]) < len(self._waveforms):
            yield Fault("waveform not on offer")
        self._channels = ChannelLists(self._dialect, lists, offered, period_ms)

    def _read_settings(self, raws: list[int]) -> list[Fault]:
        self._settings, faults = self._channels.readings("settings", raws)
        return faults

    def _read_breath(self, raws: list[int]) -> Iterator[Output]:
        breath, faults = self._channels.readings("breath", raws)
        yield from faults
        units = {**(breath.units or {}), **(self._settings.units or {})}
        yield Readings({**breath.values, **self._settings.values}, units, note=breath.note)
