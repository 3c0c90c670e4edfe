"""Records a movement, and derives anew what rests on it."""

from dataclasses import dataclass, field
from sqlite3 import Connection

from msgspec import json
from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.ids import digest
from adapter.core.times import FOREVER
from adapter.patients.associations import CORRECTED, DELETED, FINAL, WRONG, reconciled
from adapter.patients.details import person, renumbered
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import ADT, CLOCK_TOLERANCE_MS, MOVES_NOBODY, Kind, Movement, Span
from adapter.patients.occupancy import clearing, differences
from adapter.patients.timeline import Claim
from adapter.store.history import periods, tables
from adapter.store.history.identities import free_if_reused, identify, key_at, knows, merge, survivor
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
    if movement.source == ADT and not _is_new(db, movement):
        return changes
    claims: set[Claim] = set()
    for part in (movement, *movement.along):
        claims |= _record(db, _identified(db, replace(part, along=(), early=_is_early(db, part))), changes)
    for bed in sorted({claim.bed for claim in claims}):
        settle(db, bed, changes, min(claim.earliest_ms for claim in claims if claim.bed == bed))
    return changes


def settle(db: Connection, bed: str, changes: Changes, changed_ms: int = -FOREVER) -> None:
    """Derive a bed's periods again, as its claims have changed from that time on, and note what differs."""
    since_ms, old, new = periods.renew(db, bed, changed_ms)
    if differing := set(old) ^ set(new):
        changes.spans += differences(bed, old, new)
        changes.subjects[bed] = since_ms
        changes.patients |= {period.patient.key for period in differing if period.patient}


def _is_new(db: Connection, movement: Movement) -> bool:
    parts = [_essence(part) for part in (movement, *movement.along) if part is movement or part.kind != Kind.SIGHTING]
    query = "INSERT OR IGNORE INTO movements_seen (fingerprint) VALUES (?)"
    return db.execute(query, (digest(json.encode(parts)),)).rowcount > 0


def _essence(m: Movement) -> Movement:
    """What makes a repeat the same message. Control ids recur, so the content counts too.

    Left out are the times that a repeat may be stamped with afresh, and what format 1 did not read of its events.
    """
    kind, at_ms = Kind.ADMIT if m.kind == Kind.REGISTER else m.kind, 0 if m.kind == Kind.DOUBT else m.at_ms
    essence = Movement(kind, m.bed, m.patient, at_ms, 0, None, m.until_ms, m.user, m.control_id, m.retired_id, m.cause)
    prior = None if m.kind == Kind.MERGE else m.prior
    return replace(essence, prior=prior, successor=m.successor, event=m.event, status=m.status)


def _is_early(db: Connection, movement: Movement) -> bool:
    """Dated in the future, by a clock that has not plainly fallen behind its own earlier records."""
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
    owner = _owner(db, movement)
    association = movement.reference if movement.kind in _FROM_PCIM else ""
    serial: int = one(
        db,
        "INSERT INTO movements (owner, at_ms, recorded_ms, association, body) VALUES (?, ?, ?, ?, ?) RETURNING serial",
        *(owner, movement.at_ms, movement.recorded_ms, association, json.encode(movement)),
    )
    movement = replace(movement, serial=serial)
    if owner:
        others = _reconcile(db, movement) if movement.kind in _FROM_PCIM else _move_accounts(db, owner)
        claims = {claim for each in sorted({owner, *others}) for claim in renew_claims(db, each)}
        changes.patients |= {owner, *others}
        changes.newly_known |= {owner, *others} if is_newly_known else others
    else:
        tables.add_claims(db, cleared := clearing(movement))
        claims = set(cleared)
    beds = {claim.bed for claim in claims}
    db.execute("UPDATE movements SET beds = ? WHERE serial = ?", (json.encode([movement.bed, *beds]).decode(), serial))
    return claims


def _owner(db: Connection, movement: Movement) -> str:
    return survivor(db, movement.patient.key) if movement.patient else ""


def renew_claims(db: Connection, owner: str) -> set[Claim]:
    """Derive a patient's claims from their movements again. Gives those that came or went."""
    old, movements = tables.claims_by(db, owner), tables.movements_of(db, owner)
    party = min((claim.party for claim in old), default=max((each.serial for each in movements), default=0))
    new = Itinerary(owner, movements).claims(party)
    if changed := set(old) ^ set(new):
        db.execute("DELETE FROM bed_claims WHERE owner = ?", (owner,))
        tables.add_claims(db, new)
    return changed


def _move_accounts(db: Connection, owner: str) -> set[str]:
    """Hand the movements of each account that has moved to its true patient, also those that came late.

    Gives the patients who received any.
    """
    receivers: set[str] = set()
    movements = tables.movements_of(db, owner)
    for move in sorted((it for it in movements if it.kind == Kind.MOVE_ACCOUNT), key=lambda it: it.issue_order):
        assert move.patient and move.successor
        receiver = survivor(db, move.successor.key)
        earlier = [it for it in movements if it.precedes(move)]
        moved = [
            it.patient for it in tables.movements_of(db, receiver) if it.patient and it.moved_by == move.issue_order
        ]
        serials = Itinerary(owner, earlier).movements_of_visit([move.patient, *moved]) if receiver != owner else set()
        for each in earlier:
            if each.serial in serials and each.patient and each.kind not in (Kind.MERGE, Kind.MOVE_ACCOUNT):
                own = {name: getattr(each.patient, name) for name in ("visit", "account", "patient_class")}
                patient = renumbered(replace(person(move.successor), **own), move.successor)
                named = each.moved_from or each.patient.id
                tables.rewrite(
                    db, replace(each, patient=patient, moved_from=named, moved_by=move.issue_order), receiver
                )
                movements.remove(each)
                receivers.add(receiver)
    return receivers | {further for receiver in receivers for further in _move_accounts(db, receiver)}


def _reconcile(db: Connection, report: Movement) -> set[str]:
    """Bring the PCIM reports on one association into agreement. Gives the patients whose reports changed."""
    reports = tables.movements_where(db, "association = ? AND association != ''", report.reference) or [report]
    if len(reports) == 1 and (report.status in (CORRECTED, DELETED, WRONG) or report.time_is_assumed):
        # It does not say which report it follows, so that is the last of its kind on this patient and device.
        own = tables.movements_of(db, _owner(db, report))
        reports = sorted(
            (it for it in own if (it.kind, it.bed) == (report.kind, report.bed)), key=lambda it: it.issue_order
        )[-2:]
    # After a reconnection, a manager reports each association again, perhaps under a new number.
    reports += {repeat for each in reports for repeat in _repeats_of(db, each)} - set(reports)
    changed = [each for each in reconciled(reports) if each not in reports]
    for each in changed:
        tables.rewrite(db, each, _owner(db, each))
    return {_owner(db, each) for each in changed}


def _repeats_of(db: Connection, report: Movement) -> list[Movement]:
    own = tables.movements_of(db, _owner(db, report))
    return [
        it for it in own if (it.kind, it.bed, it.at_ms, it.status) == (report.kind, report.bed, report.at_ms, FINAL)
    ]
