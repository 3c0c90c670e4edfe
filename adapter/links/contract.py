"""What every link offers to the daemon, and what it may ask of it. All of this runs on the event loop.

A *link* carries the input of one or more configuration *entries*. It runs their drivers, and reports what these give
together with its *source*: one topic or one port. The receiver decides which device that is.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from adapter.core.clock import BoxClock
from adapter.core.model import Arrival
from adapter.driver import Output
from adapter.links.settings import Device


@dataclass(frozen=True, eq=False)
class Entry:
    """One `[devices.NAME]` table on its link. With a placeholder in its name, it stands for many devices."""

    name: str
    config: Device
    link: "Link"

    @property
    def problem(self) -> str:
        return self.link.problem_of(self)

    @property
    def is_waiting(self) -> bool:
        return self.link.is_waiting

    @property
    def last_bytes_ms(self) -> int | None:
        return self.link.last_bytes_ms


@dataclass(eq=False, slots=True)
class Source:
    entry: Entry
    captures: dict[str, str] = field(default_factory=dict)
    """The topic's levels, by placeholder."""
    device: str | None = None
    """The device's name, once the receiver has found that all outputs of this source are one device's."""


class Receiver(Protocol):
    def report(self, source: Source, outputs: Iterable[Output], arrival: Arrival) -> None:
        """Take a driver's outputs. If the driver raises while it yields them, the exception is passed on."""

    def link_changed(self, source: Source) -> None:
        """Note that the entry's `problem` has changed. Another device may be there from now on."""

    def write_number(self) -> int | None:
        """What `is_stored` must confirm for all input so far; None while part of it is still only in memory."""

    def is_stored(self, write_number: int) -> bool: ...

    def when_stored(self, callback: Callable[[], object]) -> None: ...

    def is_behind(self) -> bool:
        """Whether further input had better wait at its sender."""

    def is_full(self) -> bool:
        """Whether further input would be lost."""


class Link:
    """A way to devices. `schemes.py` names the kind of link for each URL, and `kinds.py` makes it."""

    def __init__(self, config: Device, receiver: Receiver, clock: BoxClock, instance_id: str) -> None:
        self.name = config.url
        self.entries: dict[str, Entry] = {}
        self.faults: Counter[str] = Counter()
        """By cause, what was skipped before it reached a device."""
        self.refused_ms: dict[str, int] = {}
        """By cause, when input was last refused."""
        self._receiver, self._clock = receiver, clock

    @classmethod
    def prepare(cls, config: Device) -> None:
        """Raise UsageError if the entry's secrets or certificates cannot be read."""

    def configure(self, entries: Mapping[str, Device]) -> None:
        """Serve these entries from now on. One that has not changed stays the same object."""
        kept = {name: entry for name, entry in self.entries.items() if entry.config == entries.get(name)}
        self.entries = {name: kept.get(name) or Entry(name, config, self) for name, config in entries.items()}

    def problem_of(self, entry: Entry) -> str:
        """Why nothing can arrive for the entry; empty while the link works."""
        raise NotImplementedError

    @property
    def is_waiting(self) -> bool:
        """Whether a backlog may still come, so that silence proves nothing."""
        return False

    @property
    def last_bytes_ms(self) -> int | None:
        """When anything last came, frame or noise, if the link can tell."""
        return None

    async def run(self) -> None:
        """Connect, and connect again after every failure, until cancelled."""
        raise NotImplementedError

    async def pause(self) -> None:
        """Take no more input, as the daemon is about to store what it has and stop."""

    def acknowledge(self) -> None:
        """Acknowledge to the sender what has been stored by now."""

    def refuse(self, cause: str) -> None:
        """Count input that is turned away. `status` asks for a person while that goes on."""
        self.faults[cause] += 1
        self.refused_ms[cause] = self._clock.monotonic_ms()
