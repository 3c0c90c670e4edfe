"""What goes into the history of the beds, and what comes out."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from msgspec import Struct

from adapter.core.entities import Patient
from adapter.core.times import FOREVER, MINUTE

ADT = "adt"
OPERATOR = "operator"

ERASED = '""'
"""In a movement's patient, a detail to delete. An empty one was not sent, and stays as it is."""

CLOCK_TOLERANCE_MS = MINUTE
"""How far two clocks may differ before either is suspect."""


class Kind(StrEnum):
    ADMIT = "admit"
    TRANSFER = "transfer"
    DISCHARGE = "discharge"
    UPDATE = "update"
    MERGE = "merge"
    CANCEL_ADMIT = "cancel-admit"
    CANCEL_TRANSFER = "cancel-transfer"
    CANCEL_DISCHARGE = "cancel-discharge"
    DOUBT = "doubt"
    """Something happened to this bed or this patient, and we cannot tell what."""
    ASSIGN = "assign"
    RELEASE = "release"


class Movement(Struct, frozen=True, omit_defaults=True):
    """One change, from ADT or an operator. It is stored as JSON, so a new field needs a default."""

    kind: Kind
    bed: str
    """Empty for any place that is not one of our beds."""
    patient: Patient | None
    at_ms: int
    recorded_ms: int
    """When it reached us, by the box's clock."""
    issued_ms: int | None = None
    """When the hospital recorded it, if not at `at_ms`. A cancellation undoes only what was issued before it."""
    until_ms: int = FOREVER
    user: str = ""
    control_id: str = ""
    retired_id: str = ""
    """The id that a merge gives up."""
    cause: str = ""
    """The reason for a doubt, free of patient data."""
    along: "tuple[Movement, ...]" = ()
    """What the same message says besides, such as the other half of a swap."""

    serial: int = 0
    """The order of arrival. The store sets it."""
    early: bool = False
    """Whether it arrived well before its own time. The store sets it."""

    @classmethod
    def assign(
        cls, bed: str, patient: Patient, at_ms: int, *, user: str, recorded_ms: int, until_ms: int | None = None
    ) -> Self:
        until_ms = FOREVER if until_ms is None else until_ms
        if until_ms <= at_ms:
            raise ValueError("a stay must end after it begins")
        return cls(Kind.ASSIGN, bed, patient, at_ms, recorded_ms, recorded_ms, until_ms, user)

    @classmethod
    def release(cls, bed: str, at_ms: int, *, user: str, recorded_ms: int) -> Self:
        return cls(Kind.RELEASE, bed, None, at_ms, recorded_ms, recorded_ms, user=user)

    @property
    def source(self) -> str:
        return OPERATOR if self.kind in (Kind.ASSIGN, Kind.RELEASE) else ADT

    @property
    def issue_order(self) -> tuple[int, int]:
        return self.at_ms if self.issued_ms is None else self.issued_ms, self.serial


@dataclass(frozen=True, slots=True)
class Stay:
    """A patient in a bed from `since_ms` up to, but not at, `until_ms`; the rest tells of the change that began it."""

    bed: str
    patient: Patient
    since_ms: int
    until_ms: int
    source: str
    user: str
    recorded_ms: int


@dataclass(frozen=True, slots=True)
class Span:
    bed: str
    since_ms: int
    until_ms: int


@dataclass(frozen=True, slots=True)
class Change:
    """A line of the audit trail."""

    source: str
    at_ms: int
    recorded_ms: int
    user: str
    kind: Kind
    bed: str
    patient_id: str
