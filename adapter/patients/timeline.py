"""Claims and periods, and the ordering in time that a patient's steps and a bed's claims share.

A step or a claim lasts until the next one begins. The exception is a *patch*, such as `patient assign --until` makes:
it covers a closed stretch of time, after which the earlier state goes on.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients.model import OPERATOR, Movement

EARLY = "an ADT event is dated in the future; check the clocks and time zones of the sender and this box"
AWAY = "the patient is on leave, or at a temporary place"
"""Unlike every other cause of a period without a patient, this one does not put the bed in doubt."""


class Period(Struct, frozen=True, omit_defaults=True):
    """A stretch of a bed's time: a patient's, or nobody's for a `cause`."""

    since_ms: int
    until_ms: int
    patient: Patient | None = None
    cause: str = ""
    source: str = ""
    user: str = ""
    recorded_ms: int = 0


class Claim(Struct, frozen=True, omit_defaults=True):
    """What one movement means for one bed. It is stored as JSON, so a new field needs a default."""

    bed: str
    movement: Movement
    """Without its patient."""
    since_ms: int
    until_ms: int
    """When the patient leaves, by their own movements alone; `since_ms` if the claim puts nobody in the bed."""
    periods: tuple[Period, ...] = ()
    owner: str = ""
    """The patient's key; empty if it names no patient, or the patient's data was purged."""
    party: int = 0
    """A number that one patient's claims share. It still tells patients apart after `owner` is purged."""
    patch_until_ms: int | None = None
    """The end of the patch, if the claim is one."""
    cancelled: bool = False
    returns: bool = False
    """A cancellation sends the patient back. The periods may then start before `since_ms`, to close the gap."""
    challenge: str = ""
    """If set, the claim puts nobody in the bed. If another patient has the bed, it is in doubt for this cause."""

    @property
    def earliest_ms(self) -> int:
        return min([self.since_ms, *(period.since_ms for period in self.periods)])

    def anonymous(self) -> Self:
        """The same claim without its patient."""
        return replace(self, owner="", periods=tuple(replace(period, patient=None) for period in self.periods))


def without_patient(movement: Movement) -> Movement:
    return replace(
        movement, patient=None, retired_id="", control_id="", prior=None, successor=None, moved_from="", reference=""
    )


class Entry(Protocol):
    """A step or a claim."""

    @property
    def movement(self) -> Movement: ...
    @property
    def since_ms(self) -> int: ...
    @property
    def patch_until_ms(self) -> int | None: ...


EntryT = TypeVar("EntryT", bound=Entry)


def in_effect(entries: Iterable[EntryT]) -> tuple[list[EntryT], list[tuple[EntryT, int]]]:
    """The entries that still count, in time order; and the patches in order of arrival, each with its end.

    An operator overrules whatever had arrived for that time or later. A patch ends early at an entry that arrives
    after it.
    """
    standing: list[EntryT] = []
    patches: list[tuple[EntryT, int]] = []
    overruled_from = FOREVER
    for entry in sorted(entries, key=lambda entry: -entry.movement.serial):
        if entry.since_ms >= overruled_from:
            continue
        if entry.patch_until_ms is not None:
            newer = (other.since_ms for other in standing if other.since_ms >= entry.since_ms)
            patches.append((entry, min(entry.patch_until_ms, *newer, FOREVER)))
        else:
            standing.append(entry)
            if entry.movement.source == OPERATOR:
                overruled_from = entry.since_ms
    return sorted(standing, key=lambda entry: (entry.since_ms, entry.movement.issue_order)), patches[::-1]


def within(periods: Iterable[Period], since_ms: int = -FOREVER, until_ms: int = FOREVER) -> list[Period]:
    """The periods, cut to a stretch of time."""
    return [
        replace(period, since_ms=start, until_ms=end)
        for period in periods
        if (start := max(period.since_ms, since_ms)) < (end := min(period.until_ms, until_ms))
    ]


def patched(periods: Sequence[Period], since_ms: int, until_ms: int, patch: Iterable[Period] = ()) -> list[Period]:
    """The periods with one stretch replaced."""
    return [*within(periods, until_ms=since_ms), *within(patch, since_ms, until_ms), *within(periods, until_ms)]
