"""What a patient's timeline and a bed's have in common.

The history is derived from the movements in two stages, and so does not depend on the order in which ADT arrives:

    one patient's movements --itinerary--> claims on beds --occupancy--> one bed's periods

An itinerary never claims two beds at once for one visit. Occupancy grants a bed to one claim at a time, and never more
than was claimed. So no two are in one bed, and a change spreads no further than one patient's beds.

On either timeline an entry lasts until the next begins. A *patch* is the exception: it covers a closed stretch, after
which the timeline goes on as before.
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
"""The one cause that is no doubt."""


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
    """When the patient leaves by their own account; `since_ms` if the claim brings nobody."""
    periods: tuple[Period, ...] = ()
    owner: str = ""
    party: int = 0
    """A number that one patient's claims share, and that still tells them from others' once they are anonymous."""
    patch_until_ms: int | None = None
    cancelled: bool = False
    returns: bool = False
    """A cancellation sends the patient back. The periods may then start before `since_ms`, to close the gap."""
    challenge: str = ""
    """Set if the claim brings nobody, and only gives this cause to doubt another patient who has the bed."""

    @property
    def earliest_ms(self) -> int:
        return min([self.since_ms, *(period.since_ms for period in self.periods)])

    def anonymous(self) -> Self:
        """The same hold on the bed's time, with no patient in it."""
        return replace(self, owner="", periods=tuple(replace(period, patient=None) for period in self.periods))


def impersonal(movement: Movement) -> Movement:
    return replace(
        movement, patient=None, retired_id="", control_id="", prior=None, successor=None, moved_from="", reference=""
    )


class Entry(Protocol):
    @property
    def movement(self) -> Movement: ...
    @property
    def since_ms(self) -> int: ...
    @property
    def patch_until_ms(self) -> int | None: ...


EntryT = TypeVar("EntryT", bound=Entry)


def arrange(entries: Iterable[EntryT]) -> tuple[list[EntryT], list[tuple[EntryT, int]]]:
    """The entries in time order, and the patches in order of arrival, each with its end.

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
    return [
        replace(period, since_ms=start, until_ms=end)
        for period in periods
        if (start := max(period.since_ms, since_ms)) < (end := min(period.until_ms, until_ms))
    ]


def patched(periods: Sequence[Period], since_ms: int, until_ms: int, patch: Iterable[Period] = ()) -> list[Period]:
    """The periods with one stretch replaced."""
    return [*within(periods, until_ms=since_ms), *within(patch, since_ms, until_ms), *within(periods, until_ms)]
