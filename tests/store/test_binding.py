"""Times are in minutes. The random days of tests/patients cover the common paths; these are the rare ones."""

import sqlite3
from contextlib import closing

import pytest

from adapter.core.entities import Patient
from adapter.core.times import DAY, FOREVER, MINUTE
from adapter.patients.model import Kind, Movement
from adapter.service import patient_operations
from adapter.store import binding, checksums, clock_steps, history, jobs, misplaced, records, upkeep
from adapter.store.schema import migrate

BED = "ICU^1"
FORTNIGHT = 14 * 24 * 60


class Ward:
    def __init__(self, db):
        self.db, self.uptime_ms = db, 0
        db.create_function("uptime", 0, lambda: self.uptime_ms)
        migrate(db)
        checksums.keep(db)
        clock_steps.mark_clock(db)

    def adt(self, kind, who, at, heard=None, retired="", **details):
        heard_ms = (at if heard is None else heard) * MINUTE
        movement = Movement(Kind(kind), BED, Patient(who, **details), at * MINUTE, heard_ms, retired_id=retired)
        binding.apply_movement(self.db, movement)

    def assign(self, who, since, now, until=None):
        patient_operations.assign(self.db, BED, who, since * MINUTE, until and until * MINUTE, "nurse", now * MINUTE)

    def measure(self, at, bound=None):
        times = at * MINUTE, (bound or at) * MINUTE
        reading = records.Publication("monitor", BED, *times, True, records.Body({"hr": 70}), {"ehr": "hold"})
        records.publish(self.db, reading, "GENERAL")

    def transmit(self):
        (job,) = jobs.next_jobs(self.db, "ehr", jobs.Blocked(), 1)
        message = jobs.Message(f"M{job.revision}", 0, None, b"payload")
        jobs.note_leaving(self.db, [jobs.Ready(job, job.revision + 1, message)])
        return job

    def step_clock(self, minutes):
        clock_steps.correct_times(self.db, minutes * MINUTE)

    def readings(self):
        return self.db.execute("SELECT time_ms / ?, patient_id FROM records ORDER BY id", (MINUTE,)).fetchall()

    def patient_at(self, at):
        return history.stay_at(self.db, BED, at * MINUTE).patient


@pytest.fixture
def ward():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        yield Ward(db)


@pytest.fixture
def after_a_change(ward):
    """OLD had the bed two weeks ago, and NEW has had it since minute 100."""
    ward.adt("admit", "OLD", -FORTNIGHT)
    ward.adt("admit", "NEW", 100)
    return ward


def test_readings_from_a_boot_two_weeks_behind_stay_with_the_occupant_through_every_step(after_a_change):
    ward = after_a_change
    ward.measure(200 - FORTNIGHT, bound=100)
    ward.step_clock(60)
    assert ward.readings() == [(260 - FORTNIGHT, "NEW")]
    ward.step_clock(FORTNIGHT - 60)
    assert ward.readings() == [(200, "NEW")]


def test_a_step_back_takes_no_reading_to_before_an_admission_that_was_known_by_then(after_a_change):
    after_a_change.measure(99)
    after_a_change.measure(105)
    after_a_change.step_clock(-10)
    assert after_a_change.readings() == [(89, "OLD"), (95, "NEW")]


def test_a_step_back_returns_what_a_fast_clock_had_given_to_the_next_patient(ward):
    ward.adt("admit", "OLD", 0)
    ward.measure(105)
    ward.adt("admit", "NEW", 100, heard=110)
    ward.step_clock(-10)
    assert ward.readings() == [(95, "OLD")]


def test_a_step_takes_no_reading_across_a_change_by_hand(ward):
    ward.assign("OLD", 0, now=0)
    ward.measure(95)
    ward.assign("NEW", 100, now=100)
    ward.step_clock(10)
    assert ward.readings() == [(105, "OLD")]


def test_a_merge_takes_what_went_to_the_same_person_off_the_list(ward):
    ward.adt("admit", "TEMPORARY", 0)
    ward.measure(10)
    ward.transmit()
    ward.adt("admit", "KNOWN", 5, heard=20)
    assert len(misplaced.listed(ward.db)) == 1
    ward.adt("merge", "KNOWN", 30, retired="TEMPORARY")
    assert misplaced.listed(ward.db) == []


def test_a_reading_that_returns_to_the_patient_it_was_withdrawn_from_is_a_new_series(ward):
    ward.assign("A", 0, now=0)
    ward.measure(10)
    withdrawn = ward.transmit()
    ward.assign("B", 0, now=20)
    ward.transmit()
    assert misplaced.retract(ward.db, [message["id"] for message in misplaced.listed(ward.db)]) == 1
    ward.assign("A", 0, now=30)
    again = ward.transmit()
    assert (again.patient_id, again.withdraws) == ("A", None)
    assert again.series != withdrawn.series


def test_an_old_backlog_that_loses_its_patient_is_held_for_the_full_time(ward):
    def held_after(days):
        ward.uptime_ms = int(days * DAY)
        upkeep.expire(ward.db, upkeep.Limits(FOREVER, DAY, FOREVER), 0)
        return ward.db.execute("SELECT count(*) FROM jobs WHERE state = 'held'").fetchone()[0]

    ward.assign("A", 0, now=0)
    ward.measure(10)
    ward.uptime_ms = 3 * DAY
    patient_operations.release(ward.db, BED, 0, "nurse", 3 * DAY)
    jobs.move(ward.db, 1, "held")
    assert [held_after(3.9), held_after(4.1)] == [1, 0]


def test_an_assignment_by_hand_takes_the_visit_only_while_that_lasts(ward):
    ward.adt("admit", "A", 10, family="ONE", visit="V1", account="AC1")
    ward.assign("A", 5, now=15)
    ward.adt("discharge", "A", 20, visit="V1")
    ward.assign("A", 30, now=30)
    assert ward.patient_at(5) == Patient("A", family="ONE", visit="V1", account="AC1")
    assert ward.patient_at(30) == Patient("A", family="ONE")
