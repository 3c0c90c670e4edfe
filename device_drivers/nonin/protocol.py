"""The options, constants and helpers that Nonin's formats share."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import model_validator

from adapter.driver import Output, Section
from device_drivers.toolbox.conditions import Condition, load_conditions

NO_SPO2 = 127
NO_PULSE = 511
FRAMES_A_PACKET = 25
FRAMES_A_SECOND = 75
SPOT_HEADER = b"\x00\x02\x00\x0d"
ETX = b"\x03"

_CONDITIONS = load_conditions("devices/nonin-status.csv")


class NoninOptions(Section):
    format: Literal[2, 7, 8, 13, "text"] | None = None
    set_format: bool = False

    @model_validator(mode="after")
    def _can_be_set(self) -> Self:
        if self.set_format and not isinstance(self.format, int):
            raise ValueError("set_format needs format = 2, 7, 8 or 13")
        return self


class Reader:
    """Decodes one family of formats."""

    def feed(self, data: bytes) -> list[Output]:
        raise NotImplementedError

    def pause(self) -> list[Output]:
        """Returns the outputs that were waiting for the line to go quiet."""
        return []


def format_command(number: int) -> bytes:
    return b"\x02\x70\x02\x02" + bytes([number]) + ETX


def checksum(data: bytes) -> int:
    return sum(data) & 0xFF


def vitals(spo2: int, pulse: int) -> dict[str, float | None]:
    return {"spo2": None if spo2 == NO_SPO2 else spo2, "pulse": None if pulse == NO_PULSE else pulse}


def flagged(byte: int, flags: Mapping[int, str]) -> list[Condition]:
    return [_CONDITIONS[flag] for bit, flag in flags.items() if byte & bit]
