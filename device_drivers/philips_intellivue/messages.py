"""The data export messages that travel inside an association."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from device_drivers.philips_intellivue.fields import (
    TICKS_PER_MS,
    Attribute,
    Attributes,
    Reader,
    attribute_list,
    listed,
    sized,
)

MONITOR = bytes.fromhex("0021 0000 0000")
"""The object id of the monitor itself."""
CREATE_EVENT = bytes.fromhex("0D06")
_SESSION_HEADER = bytes.fromhex("E100 0002")
_SCADA_PARTITION = 2

ObjectKey = tuple[int, int]
"""Context and handle."""


class Operation(IntEnum):
    INVOKE = 1
    RESULT = 2
    ERROR = 3
    LINKED_RESULT = 5


class Command(IntEnum):
    CONFIRMED_EVENT = 1
    CONFIRMED_SET = 5
    ACTION = 7


class Action(IntEnum):
    SINGLE_POLL = 0x0C16
    EXTENDED_POLL = 0xF13B


class Polled(IntEnum):
    """The classes of object that can be polled."""

    NUMERICS = 0x06
    WAVES = 0x09
    MONITOR = 0x21
    ALERTS = 0x36


class Group(IntEnum):
    """Groups of attributes."""

    ALL = 0
    ALARM_LISTS = 0x0801
    OBSERVED_VALUES = 0x0803
    CLOCK_AND_MODE = 0x080A


class Link(IntEnum):
    """A linked result's place in its chain. An ordinary result always follows the last."""

    FIRST = 1
    MIDDLE = 2
    LAST = 3


@dataclass(frozen=True, slots=True)
class Message:
    operation: int
    invoke_id: int
    command: int
    body: bytes
    link: int = 0
    link_number: int = 0

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        session, operation, length = Reader(data).take("4sHH")
        if session != _SESSION_HEADER or length != len(data) - 8:
            raise struct.error("not one whole data export message")
        reader = Reader(data[8:])
        link, link_number = reader.take("BB") if operation == Operation.LINKED_RESULT else (0, 0)
        return cls(operation, reader.u16(), reader.u16(), reader.sized(), link, link_number)

    def to_bytes(self) -> bytes:
        link = bytes([self.link, self.link_number]) if self.link else b""
        rest = link + struct.pack(">HH", self.invoke_id, self.command) + sized(self.body)
        return _SESSION_HEADER + self.operation.to_bytes(2) + sized(rest)

    @property
    def is_create_event(self) -> bool:
        is_event = (self.operation, self.command) == (Operation.INVOKE, Command.CONFIRMED_EVENT)
        return is_event and self.body[10:12] == CREATE_EVENT

    @property
    def is_poll_result(self) -> bool:
        return self.operation in (Operation.RESULT, Operation.LINKED_RESULT) and self.command == Command.ACTION


@dataclass(frozen=True, slots=True)
class PollResult:
    polled: int
    sequence: int
    ticks: int
    objects: list[tuple[ObjectKey, Attributes]]

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        reader = Reader(body)
        (action,) = reader.take("6xH4x")
        if action not in (Action.SINGLE_POLL, Action.EXTENDED_POLL):
            raise struct.error("not a poll")
        sequence = reader.u16() if action == Action.EXTENDED_POLL else 0
        ticks, polled = reader.take("I10xH2x")
        objects = []
        for context in reader.items():
            context_id = context.u16()
            objects += [((context_id, item.u16()), item.attributes()) for item in context.items()]
        return cls(polled, sequence, ticks, objects)


def poll(invoke_id: int, polled: Polled, group: Group, duration_ms: int = 0) -> Message:
    """Builds a poll request. With a duration, the monitor repeats its result for that long."""
    action, argument = Action.SINGLE_POLL, struct.pack(">4H", invoke_id, 1, polled, group)
    if duration_ms:
        action = Action.EXTENDED_POLL
        argument += attribute_list({Attribute.POLL_DURATION: (duration_ms * TICKS_PER_MS).to_bytes(4)})
    body = MONITOR + bytes(4) + action.to_bytes(2) + sized(argument)
    return Message(Operation.INVOKE, invoke_id, Command.ACTION, body)


def choose_waves(invoke_id: int, physio_ids: Iterable[int]) -> Message:
    labels = listed([struct.pack(">HH", _SCADA_PARTITION, physio_id) for physio_id in physio_ids])
    replacement = struct.pack(">HH", 0, Attribute.WAVE_LIST) + sized(labels)
    return Message(Operation.INVOKE, invoke_id, Command.CONFIRMED_SET, MONITOR + bytes(4) + listed([replacement]))


def confirmation(event: Message) -> Message:
    """Builds the reply to an event report, which echoes the event's object, time and type."""
    return Message(Operation.RESULT, event.invoke_id, event.command, event.body[:12] + sized(b""))
