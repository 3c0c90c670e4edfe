"""What goes into the history of patients, and what comes out.

The history treats a device that is attached to patients like a bed. So `bed` here may be such a device's key, from
`subjects.py`, and a stay may be an association.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from msgspec import Struct

from adapter.core.entities import Location, Patient
from adapter.core.times import FOREVER, MINUTE
from adapter.patients.subjects import is_bed

ADT = "adt"
OPERATOR = "operator"

ERASED = '""'
"""In a movement's patient, a detail to delete. An empty one was not sent, and stays as it is."""

CLOCK_TOLERANCE_MS = MINUTE
"""How far two clocks may differ before either is suspect."""


class Kind(StrEnum):
    ADMIT = "admit"
    REGISTER = "register"
    """A visit begins that may run beside another."""
    OPEN_VISIT = "open-visit"
    """A visit begins, and the message names no bed."""
    TRANSFER = "transfer"
    DISCHARGE = "discharge"
    UPDATE = "update"
    SIGHTING = "seen"
    """The message moves nobody, and only shows where the patient is."""
    MERGE = "merge"
    RENUMBER = "renumber"
    """A visit or an account gets another number."""
    MOVE_ACCOUNT = "move-account"
    """An account or a visit was another patient's all along."""
    CORRECT = "correct"
    """An earlier movement had the wrong bed or time."""
    AWAY = "away"
    """The patient keeps their bed, but is on leave or at a temporary place."""
    BACK = "back"
    CANCEL_ABSENCE = "cancel-absence"
    CANCEL_ADMIT = "cancel-admit"
    CANCEL_TRANSFER = "cancel-transfer"
    CANCEL_DISCHARGE = "cancel-discharge"
    DOUBT = "doubt"
    """Something happened to this bed or this patient, and we cannot tell what."""
    ASSIGN = "assign"
    RELEASE = "release"
    ATTACH = "attach"
    DETACH = "detach"
    ASSOCIATE = "associate"
    """Like ATTACH, but from a PCIM message."""
    DISASSOCIATE = "disassociate"


BY_OPERATOR = (Kind.ASSIGN, Kind.RELEASE, Kind.ATTACH, Kind.DETACH)
MOVES_NOBODY = (Kind.UPDATE, Kind.SIGHTING, Kind.MERGE, Kind.RENUMBER, Kind.MOVE_ACCOUNT, Kind.OPEN_VISIT)
ABSENCES = (Kind.AWAY, Kind.BACK)
ASSOCIATIONS = (Kind.ATTACH, Kind.ASSOCIATE, Kind.DISASSOCIATE)


class Movement(Struct, frozen=True, omit_defaults=True):
    """What one message or command says of one patient or bed. It is stored as JSON, so a new field needs a default."""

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
    """The key that a merge gives up."""
    cause: str = ""
    """The reason for a doubt, free of patient data."""
    along: "tuple[Movement, ...]" = ()
    """What the same message says besides, such as the other half of a swap."""

    shows_place: bool = False
    """The message says where the patient is: in `bed`, or elsewhere if that is empty."""
    sent_ms: int | None = None
    """MSH-7. It shows which of two messages is the later word, even from a sender that dates EVN-2 back."""
    prior_bed: str = ""
    facility: str = ""
    """The hospital that the message names for `bed`, if the site has not said which is ours."""
    location: Location = ()
    all_visits: bool = False
    """A transfer that ends the patient's stay even if that has another visit's number."""
    visit_has_ended: bool = False
    """PV1-45 gives a discharge that lies before this movement."""
    prior: Patient | None = None
    """The id, visit and account that the message replaces."""
    successor: Patient | None = None
    """The patient to whom an account moves."""
    event: str = ""
    """The trigger event of an absence, or of the movement that this one cancels or corrects."""
    reference: str = ""
    """The sender's id for this movement or association, by which it can correct it."""
    status: str = ""
    """For a correction, `historic` or `cancel`. For an association, its OBX-11."""
    time_is_assumed: bool = False
    """A PCIM message gave no time, and so confirms the time of the report before it."""

    serial: int = 0
    """The order of arrival. The store sets it."""
    early: bool = False
    """Whether it arrived well before its own time. The store sets it."""
    withdrawn: bool = False
    """A later message has replaced this association. The store sets it."""
    moved_from: str = ""
    """The id that the message named, if its account has since moved to another patient. The store sets it."""
    moved_by: tuple[int, int] | None = None
    """The `issue_order` of that move."""

    @classmethod
    def assign(
        cls, bed: str, patient: Patient, at_ms: int, *, user: str, recorded_ms: int, until_ms: int | None = None
    ) -> Self:
        until_ms = FOREVER if until_ms is None else until_ms
        if until_ms <= at_ms:
            raise ValueError("a stay must end after it begins")
        return cls(
            Kind.ASSIGN if is_bed(bed) else Kind.ATTACH, bed, patient, at_ms, recorded_ms, recorded_ms, until_ms, user
        )

    @classmethod
    def release(cls, bed: str, at_ms: int, *, user: str, recorded_ms: int) -> Self:
        return cls(Kind.RELEASE if is_bed(bed) else Kind.DETACH, bed, None, at_ms, recorded_ms, recorded_ms, user=user)

    @property
    def source(self) -> str:
        return OPERATOR if self.kind in BY_OPERATOR else ADT

    def precedes(self, other: "Movement") -> bool:
        """Whether it was issued before the other, or by an operator before the other had arrived."""
        order = max(self.issue_order, self.moved_by or self.issue_order)
        return order < other.issue_order or (
            self.source == OPERATOR and not self.moved_by and self.serial < other.serial
        )

    @property
    def issue_order(self) -> tuple[int, int]:
        """Sorts movements by when they were issued, and then by arrival."""
        return self.at_ms if self.issued_ms is None else self.issued_ms, self.serial

    @property
    def sending_order(self) -> tuple[int, int]:
        """Sorts movements by when they were sent, and then by arrival."""
        return self.issue_order if self.sent_ms is None else (self.sent_ms, self.serial)


@dataclass(frozen=True, slots=True)
class Stay:
    """A patient in a bed from `since_ms` up to, but not at, `until_ms`. The rest says who recorded it, and when."""

    bed: str
    patient: Patient
    since_ms: int
    until_ms: int
    source: str
    user: str
    recorded_ms: int


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one bed's time."""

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
