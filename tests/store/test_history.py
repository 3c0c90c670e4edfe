"""Times are in hours, beds are letters and patients are digits."""

import random
from itertools import combinations

import pytest
from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER, HOUR
from adapter.patients.model import ASSOCIATIONS, ERASED, Kind, Movement, Span
from adapter.store import history
from adapter.store.history.changes import renew_periods
from adapter.store.history.periods import derive
from adapter.store.history.tables import claims_on
from tests.support.history import empty_history


def adt(kind, bed, who, at, *, issued=None, now=None, retired="", **details):
    issued = at if issued is None else issued
    now = issued if now is None else now
    return Movement(Kind(kind), bed, Patient(who, **details), at * HOUR, now * HOUR, issued * HOUR, retired_id=retired)


def assign(bed, who, at, now, until=None):
    until_ms = until and until * HOUR
    return Movement.assign(bed, Patient(who), at * HOUR, user="nurse", recorded_ms=now * HOUR, until_ms=until_ms)


def release(bed, at, now):
    return Movement.release(bed, at * HOUR, user="nurse", recorded_ms=now * HOUR)


def store(*movements):
    db = empty_history()
    for movement in movements:
        history.apply(db, movement)
    return db


def told(db):
    def hours(time_ms):
        return "" if time_ms == FOREVER else time_ms // HOUR

    return " ".join(f"{s.bed}{s.patient.id}:{hours(s.since_ms)}-{hours(s.until_ms)}" for s in history.stays(db))


def dump(db):
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return repr([db.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


IN_A = adt("admit", "a", "1", 1, visit="V")
TO_B = adt("transfer", "b", "1", 3)
HOME = adt("discharge", "a", "1", 3)

FEEDS = {
    "transfer": ([IN_A, TO_B], "a1:1-3 b1:3-", ""),
    "transfer away": ([IN_A, adt("transfer", "", "1", 3)], "a1:1-3", ""),
    "displaced for good": ([IN_A, adt("admit", "a", "2", 2), adt("discharge", "a", "2", 4)], "a1:1-2 a2:2-4", ""),
    "discharge of another visit": ([IN_A, adt("discharge", "a", "1", 3, visit="W")], "a1:1-", ""),
    "discharge of another patient": ([IN_A, adt("discharge", "a", "2", 3)], "a1:1-", ""),
    "never admitted": ([IN_A, TO_B, adt("cancel-admit", "b", "1", 4)], "", ""),
    "admitted afresh, backdated": (
        [
            IN_A,
            adt("cancel-admit", "a", "1", 4),
            adt("admit", "a", "2", 0, issued=5),
            adt("admit", "b", "1", 1, issued=6),
        ],
        "a2:0- b1:1-",
        "",
    ),
    "displaced in error": ([IN_A, adt("admit", "a", "2", 2), adt("cancel-admit", "a", "2", 4)], "a1:1-2", "a"),
    "never transferred": ([IN_A, TO_B, adt("cancel-transfer", "a", "1", 5)], "a1:1-", ""),
    "cancellation dated as its target": ([IN_A, TO_B, adt("cancel-transfer", "a", "1", 3, issued=5)], "a1:1-", ""),
    "two transfers cancelled": (
        [
            IN_A,
            TO_B,
            adt("transfer", "c", "1", 4),
            adt("cancel-transfer", "b", "1", 5),
            adt("cancel-transfer", "a", "1", 6),
        ],
        "a1:1-",
        "",
    ),
    **{
        f"transfer entered afresh for {at}": (
            [IN_A, TO_B, adt("cancel-transfer", "a", "1", 5), adt("transfer", "c", "1", at, issued=6)],
            f"a1:1-{at} c1:{at}-",
            "",
        )
        for at in (2, 3, 4)
    },
    "return to a taken bed": (
        [IN_A, TO_B, adt("admit", "a", "2", 4), adt("cancel-transfer", "a", "1", 5)],
        "a1:1-3 a2:4-5",
        "a",
    ),
    "never discharged": ([IN_A, HOME, adt("cancel-discharge", "a", "1", 6)], "a1:1-", ""),
    "back to another bed": ([IN_A, HOME, adt("cancel-discharge", "b", "1", 6)], "a1:1-3 b1:6-", ""),
    "back after someone else": (
        [IN_A, HOME, adt("admit", "a", "2", 4), adt("discharge", "a", "2", 5), adt("cancel-discharge", "a", "1", 6)],
        "a1:1-3 a2:4-5 a1:6-",
        "",
    ),
    "two at once": ([IN_A, adt("admit", "a", "2", 1)], "", "a"),
    "two at once, until one leaves": ([IN_A, adt("admit", "a", "2", 1), TO_B], "a2:3- b1:3-", ""),
    "two at once, one cancelled": (
        [adt("admit", "a", "2", 1, issued=0, now=1), IN_A, adt("cancel-admit", "a", "2", 3)],
        "a1:1-",
        "",
    ),
    "merge": ([IN_A, adt("merge", "", "2", 2, retired="1"), TO_B], "a2:1-3 b2:3-", ""),
    "merge across beds": (
        [IN_A, adt("admit", "b", "2", 2), adt("merge", "", "2", 4, retired="1")],
        "a2:1-2 b2:2-4",
        "ab",
    ),
}


@pytest.mark.parametrize(("feed", "stays", "conflicts"), FEEDS.values(), ids=FEEDS)
@pytest.mark.long
def test_a_feed_means_the_same_in_any_order_and_with_repeats(feed, stays, conflicts):
    for seed in range(8):
        arrival = feed * 2
        if seed:
            random.Random(seed).shuffle(arrival)
        db = store(*arrival)
        assert (told(db), "".join(sorted(history.conflicts(db, 9 * HOUR)))) == (stays, conflicts)


@pytest.mark.parametrize(
    ("words", "stays"),
    [
        ([assign("b", "2", 2, now=9)], "a1:1-3 b2:2-"),
        ([assign("c", "1", 2, now=9)], "a1:1-2 c1:2-"),
        ([assign("a", "1", 2, now=9)], "a1:1-2 a1:2-"),
        ([release("b", 2, now=9)], "a1:1-3"),
        ([assign("b", "2", 4, now=9, until=5)], "a1:1-3 b1:3-4 b2:4-5 b1:5-"),
        ([assign("c", "1", 2, now=9, until=4)], "a1:1-2 c1:2-4 b1:4-"),
        ([assign("b", "2", 4, now=4, until=6)], "a1:1-3 b1:3-4 b2:4-6"),
        ([assign("b", "2", 4, now=9), adt("discharge", "b", "2", 6, now=10)], "a1:1-3 b1:3-4 b2:4-6"),
        ([assign("b", "2", 6, now=6), adt("admit", "b", "3", 5, now=7)], "a1:1-3 b1:3-5 b3:5-6 b2:6-"),
    ],
)
def test_an_operator_overrides_the_history_from_that_time_on(words, stays):
    assert told(store(IN_A, TO_B, *words)) == stays


def test_an_operator_settles_a_conflict():
    db = store(IN_A, adt("admit", "a", "2", 1), assign("a", "2", 2, now=2))
    assert (told(db), history.conflicts(db)) == ("a2:2-", {})


def test_details_carry_over_and_are_updated_or_erased():
    db = store(adt("admit", "a", "1", 1, family="OLD", given="X", visit="V"), TO_B, assign("c", "1", 4, now=4))
    spans = history.apply(db, adt("update", "", "1", 5, family="NEW", given=ERASED)).spans
    assert spans == [Span("a", HOUR, 3 * HOUR), Span("b", 3 * HOUR, 4 * HOUR), Span("c", 4 * HOUR, FOREVER)]
    history.apply(db, adt("update", "", "1", 6, visit="OTHER"))
    assert {stay.patient for stay in history.stays(db)} == {Patient("1", family="NEW", visit="V")}


def test_merges_chain_and_can_be_reversed():
    db = store(IN_A, adt("merge", "", "2", 2, retired="1"), adt("merge", "", "3", 3, retired="2"))
    assert (history.survivor(db, "1"), history.knows(db, "1"), told(db)) == ("3", True, "a3:1-")
    history.apply(db, adt("merge", "", "1", 4, retired="3"))
    assert ([history.survivor(db, each) for each in "123"], told(db)) == (["1", "1", "1"], "a1:1-")


def test_until_a_future_event_is_due_the_beds_are_nobodys():
    db = store(IN_A, adt("admit", "b", "2", 1), adt("transfer", "b", "1", 5, now=3))
    assert (told(db), set(history.conflicts(db))) == ("a1:1-3 b2:1-3 b1:5-", {"a", "b"})
    assert history.conflicts(db, 5 * HOUR) == {}


def test_a_sender_whose_clock_is_ahead_never_yields_the_wrong_patient():
    feed = [("admit", "1", 1), ("discharge", "1", 3), ("admit", "2", 4)]
    assert told(store(*(adt(kind, "a", who, at + 10, now=at) for kind, who, at in feed))) == "a2:14-"


def test_a_mistyped_year_is_settled_by_the_next_change():
    db = store(adt("admit", "a", "1", 9000, issued=1), adt("admit", "a", "2", 2), TO_B)
    assert (told(db), history.conflicts(db)) == ("a2:2- b1:3-", {})


def test_a_box_clock_that_fell_behind_does_not_rewrite_the_past():
    db = store(IN_A, adt("admit", "b", "2", 400), adt("admit", "a", "3", 402, now=60))
    assert told(db) == "a1:1-402 b2:400- a3:402-"


def test_the_audit_trail_of_a_bed_includes_departures():
    db = store(IN_A, TO_B, adt("admit", "c", "2", 4), release("a", 5, now=6))
    trail = [
        (c.source, c.user, c.kind, c.bed, c.patient_id, c.recorded_ms // HOUR) for c in history.changes_of(db, "a")
    ]
    assert trail == [
        ("adt", "", "admit", "a", "1", 1),
        ("adt", "", "transfer", "b", "1", 3),
        ("operator", "nurse", "release", "a", "", 6),
    ]


def test_a_purge_forgets_ended_stays_and_a_repeat_does_not_revive_them():
    gone = adt("admit", "a", "GONE", 2, family="GONE")
    db = store(
        adt("admit", "a", "1", 1, visit="GONE"),
        gone,
        adt("merge", "", "GONE2", 3, retired="GONE"),
        adt("discharge", "a", "GONE2", 4),
        adt("admit", "b", "1", 5, visit="W"),
    )
    history.purge(db, 9 * HOUR)
    assert "GONE" not in dump(db)
    assert history.apply(db, gone).spans == history.apply(db, adt("admit", "a", "3", 0, now=10)).spans == []
    assert told(db) == "b1:5-"


def test_a_movement_costs_the_same_however_many_other_beds_there_are():
    def instructions(beds):
        db, ticks = store(*(adt("admit", f"x{n}", f"p{n}", 1) for n in range(beds)), IN_A), []
        db.set_progress_handler(lambda: ticks.append(1), 1)
        history.apply(db, adt("merge", "", "2", 2, retired="1"))
        history.apply(db, TO_B)
        history.stay_at(db, "a", HOUR)
        history.conflicts(db)
        return len(ticks)

    assert instructions(300) < 1.1 * instructions(3)


def test_a_movement_costs_the_same_however_long_its_beds_history_is():
    def instructions(stays):
        db, ticks = store(*(adt("admit", "a", f"p{n}", n) for n in range(stays))), []
        db.set_progress_handler(lambda: ticks.append(1), 1)
        history.apply(db, adt("admit", "a", "1", stays))
        return len(ticks)

    assert instructions(300) < 1.1 * instructions(10)


BEDS, PEOPLE, HOURS = "abc", "12345", 40


def grid(db):
    cells = ((bed, hour) for bed in BEDS for hour in range(HOURS + 5))
    return {(bed, hour): stay.patient for bed, hour in cells if (stay := history.stay_at(db, bed, hour * HOUR))}


def hospital(rng):
    """A consistent feed, and the truth that it tells: who is in which bed, hour by hour."""
    feed, truth, undo = [], [{}], None
    for hour in range(1, HOURS):
        beds, who = dict(truth[-1]), rng.choice(PEOPLE)
        here = next((bed for bed in beds if beds[bed] == who), None)
        there = rng.choice([bed for bed in BEDS if bed != here])
        if undo and rng.random() < 0.3:
            feed.append(adt(*undo, hour))
            beds = truth[-1] = truth[-2]
            undo = None
        elif here and there in beds:
            beds[here], beds[there], undo = beds[there], who, None
            feed.append(replace(adt("transfer", there, who, hour), along=(adt("transfer", here, beds[here], hour),)))
        elif here and rng.random() < 0.5:
            beds[there], undo = beds.pop(here), ("cancel-transfer", here, who)
            feed.append(adt("transfer", there, who, hour))
        elif here:
            undo = ("cancel-discharge", here, beds.pop(here))
            feed.append(adt("discharge", here, who, hour))
        else:
            undo = None if there in beds else ("cancel-admit", there, who)
            beds[there] = who
            feed.append(adt("admit", there, who, hour))
        truth.append(beds)
    return feed, {(bed, hour): who for hour, beds in enumerate(truth) for bed, who in beds.items()}


@pytest.mark.parametrize("seed", range(40))
def test_a_consistent_feed_gives_the_truth_however_it_is_shuffled(seed):
    rng = random.Random(seed)
    feed, truth = hospital(rng)
    feed += rng.sample(feed, 10)
    rng.shuffle(feed)
    db = store(*feed)
    assert {cell: patient.id for cell, patient in grid(db).items() if cell[1] < HOURS} == truth
    assert history.conflicts(db, HOURS * HOUR) == {}


KINDS = [kind for kind in Kind if kind not in (*ASSOCIATIONS, Kind.DETACH, Kind.MOVE_ACCOUNT, Kind.CORRECT)]


def anything(rng, now):
    bed, who, at = rng.choice(BEDS), rng.choice(PEOPLE), max(0, now - rng.choice([0, 0, 0, 1, 2, 6, -2]))
    match kind := rng.choice([*KINDS, Kind.ADMIT, Kind.ADMIT, Kind.TRANSFER, Kind.DISCHARGE]):
        case Kind.ASSIGN:
            return assign(bed, who, at, now, rng.choice([None, at + 2]))
        case Kind.RELEASE:
            return release(bed, at, now)
        case Kind.DOUBT:
            doubt = replace(adt(kind, bed, who, at, now=now), cause="unreadable")
            return rng.choice([replace(doubt, patient=None), replace(doubt, bed="")])
    details = {"visit": rng.choice(["", "V", "V", "W"]), "family": rng.choice(["", "X", "Y"])}
    retired = rng.choice(PEOPLE) if kind == Kind.MERGE else ""
    issued = rng.choice([at, now])
    return adt(kind, rng.choice([bed, bed, bed, ""]), who, at, issued=issued, now=now, retired=retired, **details)


@pytest.mark.parametrize("seed", [*range(40), 74, 137, 370])
def test_the_invariants_hold_whatever_is_said(seed):
    rng, db, purged = random.Random(seed), store(), 0
    for now in range(HOURS):
        before, movement = grid(db), anything(rng, now)
        spans = history.apply(db, movement).spans
        after = grid(db)
        for bed in BEDS:  # deriving only the recent part gives what deriving all would
            assert history.periods_between(db, bed) == derive(db, bed, claims_on(db, bed))
        changed = {cell for cell in before | after if before.get(cell) != after.get(cell)}
        hours = range(HOURS + 5)
        assert changed == {(s.bed, hour) for s in spans for hour in hours if s.since_ms <= hour * HOUR < s.until_ms}
        for one, other in combinations(history.stays(db), 2):
            if other.since_ms < one.until_ms:
                assert one.bed != other.bed
                is_same = history.survivor(db, one.patient.id) == history.survivor(db, other.patient.id)
                assert not is_same or one.patient.visit != other.patient.visit
        if movement.source == "adt":
            assert history.apply(db, movement) == history.Changes()
        else:
            for hour in range(max(purged, movement.at_ms // HOUR), min(HOURS, movement.until_ms // HOUR)):
                found = after.get((movement.bed, hour))
                assert (found and found.id) == (movement.patient and history.survivor(db, movement.patient.id))
        if rng.random() < 0.2:
            purged = now - 8
            remaining = [stay for stay in history.stays(db) if stay.until_ms >= purged * HOUR]
            history.purge(db, purged * HOUR)
            for bed in BEDS:  # Has the bed derived afresh from what the purge left.
                renew_periods(db, bed, history.Changes())
            assert history.stays(db) == remaining
