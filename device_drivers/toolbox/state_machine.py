"""Runs a driver's side of a conversation from a table of transitions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from adapter.driver import Driver, Identity, Output, Readings, Section, Send

OptionsT = TypeVar("OptionsT", bound=Section)


class Event(Enum):
    OPENED = auto()
    IDENTIFIED = auto()
    """The driver has decoded an `Identity`."""
    DATA = auto()
    """The driver has decoded `Readings`, with or without valid values."""
    TIMED_OUT = auto()
    CLOSING = auto()


@dataclass(frozen=True)
class StateTable:
    initial: Enum
    transitions: Mapping[tuple[Enum, Event], tuple[Enum, list[bytes]]]
    """The next state, and the commands to send. An event with no row for the present state changes nothing."""
    timeouts_ms: Mapping[Enum, int]
    """How long after the last transition a state gets `TIMED_OUT`."""


class StateMachineDriver(Driver[OptionsT]):
    """A driver whose requests follow a state table. A subclass gives the table, and decodes the device's bytes."""

    def __init__(self, options: OptionsT, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._table = self.state_table()
        self.state = self._table.initial
        self._entered_ms = 0

    def state_table(self) -> StateTable:
        raise NotImplementedError

    def decode(self, data: bytes, now_ms: int) -> Iterable[Output]:
        """What the next bytes of the stream hold."""
        raise NotImplementedError

    def on_open(self, now_ms: int) -> Iterable[Output]:
        return self._advance(Event.OPENED, now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        outputs: list[Output] = []
        for output in self.decode(data, now_ms):
            outputs.append(output)
            if isinstance(output, Identity | Readings):
                outputs += self._advance(Event.IDENTIFIED if isinstance(output, Identity) else Event.DATA, now_ms)
        return outputs

    def on_tick(self, now_ms: int) -> Iterable[Output]:
        timeout_ms = self._table.timeouts_ms.get(self.state)
        is_due = timeout_ms is not None and now_ms - self._entered_ms >= timeout_ms
        return self._advance(Event.TIMED_OUT, now_ms) if is_due else []

    def on_close(self, now_ms: int) -> Iterable[Output]:
        return self._advance(Event.CLOSING, now_ms)

    def _advance(self, event: Event, now_ms: int) -> list[Output]:
        if (self.state, event) not in self._table.transitions:
            return []
        self.state, commands = self._table.transitions[self.state, event]
        self._entered_ms = now_ms
        return [] if self.listen_only else [Send(command) for command in commands]
