"""Records a movement, and derives anew what rests on it."""

from dataclasses import dataclass, field
from sqlite3 import Connection

from msgspec import json
from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import ADT, CLOCK_TOLERANCE_MS, MOVES_NOBODY, Kind, Movement, Span
from adapter.patients.occupancy import claims_without_patient, differences
from adapter.patients.timeline import Claim
from adapter.store.history import periods, repeats, tables
from adapter.store.history.identities import free_if_reused, identify, key_at, knows, merge, owner_of
from adapter.store.history.rewriting import move_accounts, reconcile_reports
from adapter.store.history.tables import one

_FROM_PCIM = (Kind.ASSOCIATE, Kind.DISASSOCIATE)


@dataclass
class Changes:
    """What a movement has changed."""

    spans: list[Span] = field(default_factory=list)
    """Where the occupant of a bed or a device, or their details, now differ."""
    subjects: dict[str, int] = field(default_factory=dict)
    """The beds and devices whose periods have changed in any way, each with a time before which none has."""
    patients: set[str] = field(default_factory=set)
    """The patients of whom anything is now known differently."""
    newly_known: set[str] = field(default_factory=set)
    """Those of them who were not known before, or have taken over another id."""
    reused_ids: dict[str, str] = field(default_factory=dict)
    """The retired keys that have become someone else's, each with the patient whom it meant until now."""


def apply(db: Connection, movement: Movement) -> Changes:
    """Record a movement, with those that come along with it. A repeat changes nothing."""
    changes = Changes()
    if movement.source == ADT and not repeats.remember(db, movement):
        return changes
    claims: set[Claim] = set()
    for part in (movement, *movement.along):
        claims |= _record(db, _identified(db, replace(part, along=(), early=_is_early(db, part))), changes)
    for bed in sorted({claim.bed for claim in claims}):
        renew_periods(db, bed, changes, min(claim.earliest_ms for claim in claims if claim.bed == bed))
    return changes


def renew_periods(db: Connection, bed: str, changes: Changes, changed_ms: int = -FOREVER) -> None:
    """Derive a bed's periods again, as its claims have changed from that time on, and note what differs."""
    since_ms, old, new = periods.renew(db, bed, changed_ms)
    if differing := set(old) ^ set(new):
        changes.spans += differences(bed, old, new)
        changes.subjects[bed] = since_ms
        changes.patients |= {period.patient.key for period in differing if period.patient}


def _is_early(db: Connection, movement: Movement) -> bool:
    """Whether it is dated in the future. It is not if stored times of arrival show that our own clock has gone back."""
    soon_ms = movement.recorded_ms + CLOCK_TOLERANCE_MS
    if movement.source != ADT or movement.kind in MOVES_NOBODY or movement.at_ms <= soon_ms:
        return False
    return not one(db, "SELECT 1 FROM movements WHERE recorded_ms > ? AND recorded_ms <= ?", soon_ms, movement.at_ms)


def _identified(db: Connection, movement: Movement) -> Movement:
    """The movement with each patient under the key that their id had when it was issued."""

    def as_issued(named: Patient) -> Patient:
        known = identify(db, named)
        return known.with_key(key_at(db, known.key, movement.issue_order[0]))

    patient, successor = (it and as_issued(it) for it in (movement.patient, movement.successor))
    movement = replace(movement, patient=patient, successor=successor)
    if movement.kind == Kind.MERGE and movement.prior:
        prior = as_issued(movement.prior)
        movement = replace(movement, prior=prior, retired_id=prior.key)
    return movement


def _record(db: Connection, movement: Movement, changes: Changes) -> set[Claim]:
    """Store a movement and renew the claims that follow from it. Gives those that came or went."""
    if movement.patient and (former := free_if_reused(db, movement)):
        changes.reused_ids[movement.patient.key] = former
    is_newly_known = movement.patient and (movement.kind == Kind.MERGE or not knows(db, movement.patient.key))
    if movement.patient and movement.kind == Kind.MERGE:
        merge(db, movement.retired_id, movement.patient.key)
    owner = owner_of(db, movement)
    association = movement.reference if movement.kind in _FROM_PCIM else ""
    serial: int = one(
        db,
        "INSERT INTO movements (owner, at_ms, recorded_ms, association, body) VALUES (?, ?, ?, ?, ?) RETURNING serial",
        *(owner, movement.at_ms, movement.recorded_ms, association, json.encode(movement)),
    )
    movement = replace(movement, serial=serial)
    if owner:
        others = reconcile_reports(db, movement) if movement.kind in _FROM_PCIM else move_accounts(db, owner)
        claims = {claim for each in sorted({owner, *others}) for claim in renew_claims(db, each)}
        changes.patients |= {owner, *others}
        changes.newly_known |= {owner, *others} if is_newly_known else others
    else:
        tables.add_claims(db, own := claims_without_patient(movement))
        claims = set(own)
    beds = {claim.bed for claim in claims}
    db.execute("UPDATE movements SET beds = ? WHERE serial = ?", (json.encode([movement.bed, *beds]).decode(), serial))
    return claims


def renew_claims(db: Connection, owner: str) -> set[Claim]:
    """Derive a patient's claims from their movements again. Gives those that came or went."""
    old, movements = tables.claims_by(db, owner), tables.movements_of(db, owner)
    party = min((claim.party for claim in old), default=max((each.serial for each in movements), default=0))
    new = Itinerary(owner, movements).claims(party)
    if changed := set(old) ^ set(new):
        db.execute("DELETE FROM bed_claims WHERE owner = ?", (owner,))
        tables.add_claims(db, new)
    return changed
