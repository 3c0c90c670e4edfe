"""Random days in a hospital, told to the daemon as HL7 text and judged by what the hospital knows to be true.

The model keeps only the present: who lies where, and who wears what. Mistakes are told to the feed and put right a
minute later, and never enter the model. It uses nothing of the product, and python-hl7 reads what is sent.
"""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import count, pairwise

import pytest

from adapter.patients import events
from tests.delivery.rig import START_MS, until
from tests.patients.rig import adt_message, hl7_time, mrg, pcim_message, pid, pv1, segment, site_with
from tests.support.hl7 import Hl7Server, field, readings

pytestmark = pytest.mark.long

BEDS, THEATRE, OTHER_BEDS = ["ICU^1", "ICU^2", "ICU^3", "ICU^4"], "ICU^9", ["WEST^1", "WEST^2"]
PATCHES = ["patch-a", "patch-b"]
MERGES = ["A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47"]
SAY_NOTHING = ["A05", "A38", "A14", "A15", "A16", "A25", "A26", "A27", "A19", "A20", "A60", "A24", "A29", "A37"]
STEPS = 70


@dataclass(eq=False)
class Person:
    id: str
    bed: str = ""
    visit: str = ""
    account: str = ""
    away: str = ""
    """"leave", or the temporary place."""
    in_doubt: bool = False
    was_discharged: bool = False
    admitted_as: "Person | None" = None
    """Whose wristband they were given by mistake. They keep it until they leave."""

    def segments(self, bed=None, **more):
        return pid(self.id, self.account), pv1(f"{self.bed if bed is None else bed}^^GH", self.visit, **more)


class Hospital:
    def __init__(self, seed):
        self.random, self.numbers, self.now = random.Random(seed), count(100), 0
        self.people = [Person(self.number()) for _ in range(6)]
        self.wearers, self.events, self.uncorrected = {}, Counter(), None

    def number(self):
        return str(next(self.numbers))

    def adt(self, event, *segments, **how):
        self.events[event] += 1
        return adt_message(event, self.now, *segments, **how)

    def one(self, options):
        return self.random.choice(list(options))

    def free_bed(self, beds=BEDS):
        return self.one(bed for bed in beds if all(person.bed != bed for person in self.people))

    def in_bed(self):
        return self.one(it for it in self.people if it.bed in BEDS and not it.away and not it.in_doubt)

    def at_home(self):
        return self.one(person for person in self.people if not person.bed)

    def lies_in(self, bed):
        there = [it for it in self.people if (it.away or it.bed) == bed and not it.in_doubt]
        return there[0] if there else None

    def place_of(self, person):
        return next((bed for bed in (*BEDS, THEATRE) if self.lies_in(bed) is person), "")

    # Each act yields the messages of one minute, and may go on into the next. It raises IndexError if it is impossible.

    def admit(self):
        person, bed = self.at_home(), self.free_bed()
        person.bed, person.visit, person.account, person.was_discharged = bed, self.number(), self.number(), False
        yield [self.adt(self.one(["A01", "A04"]), *person.segments())]

    def admit_to_a_mistyped_bed(self):
        person, right = self.at_home(), self.free_bed()
        wrong = self.free_bed([bed for bed in BEDS + OTHER_BEDS if bed != right and (bed in BEDS or not person.visit)])
        person.bed, person.visit, person.account, person.was_discharged = right, self.number(), self.number(), False
        movement = {"f1": self.number(), "f2": hl7_time(self.now)}
        yield [self.adt("A01", *person.segments(wrong), segment("ZBE", **movement, f4="INSERT"))]
        yield [self.adt("Z99", *person.segments(), segment("ZBE", **movement, f4="UPDATE", f5="N", f6="A01"))]

    def admit_as_someone_else(self):
        person, bed = self.at_home(), self.free_bed()
        other = self.one(each for each in self.people if not each.bed and each is not person)
        person.bed, person.visit, person.account, person.was_discharged = bed, self.number(), self.number(), False
        person.admitted_as, self.uncorrected = other, person
        yield [self.adt("A01", pid(other.id, person.account), person.segments()[1])]
        self.uncorrected = None
        event = self.one(["A44", "A45"])
        moved = mrg(other.id, person.account, person.visit if event == "A45" else "")
        yield [self.adt(event, pid(person.id, person.account), moved)]

    def admit_in_error(self):
        person = Person(self.at_home().id, self.free_bed(), self.number(), self.number())
        yield [self.adt("A01", *person.segments())]
        yield [self.adt("A11", *person.segments())]

    def transfer(self):
        person = self.one(each for each in self.people if each.bed and not each.away)
        prior, person.bed, person.in_doubt = person.bed, self.free_bed(BEDS + OTHER_BEDS), False
        yield [self.adt(self.one(["A02", "A02", "A06", "A07"]), *person.segments(f6=prior))]

    def transfer_in_error(self):
        person = self.in_bed()
        yield [self.adt("A02", *person.segments(self.free_bed(BEDS + OTHER_BEDS), f6=person.bed))]
        yield [self.adt("A12", *person.segments())]

    def swap(self):
        one = self.in_bed()
        other = self.one(it for it in self.people if it.bed in BEDS and it is not one and not (it.away or it.in_doubt))
        one.bed, other.bed = other.bed, one.bed
        yield [self.adt("A17", *one.segments(), *other.segments())]

    def discharge(self):
        person = self.one(each for each in self.people if each.bed and each.away in ("", "leave"))
        message, late_update = self.adt("A03", *person.segments()), person.segments()
        person.bed, person.away, person.in_doubt, person.was_discharged = "", "", False, True
        person.admitted_as = None
        self.wearers = {patch: wearer for patch, wearer in self.wearers.items() if wearer is not person}
        yield [message]
        yield [self.adt("A08", *late_update)]

    def discharge_in_error(self):
        person = self.in_bed()
        yield [self.adt("A03", *person.segments())]
        yield [self.adt("A13", *person.segments())]

    def go_away(self):
        person = self.in_bed()
        person.away = self.one(["leave", "XRAY^1", *[THEATRE] * (not any(it.away == THEATRE for it in self.people))])
        event, place = ("A21", "") if person.away == "leave" else (self.one(["A09", "A10"]), person.away)
        yield [self.adt(event, *person.segments(f11=place))]

    def come_back(self):
        person = self.one(each for each in self.people if each.away)
        event, person.away = "A22" if person.away == "leave" else "A10", ""
        yield [self.adt(event, *person.segments())]

    def go_away_in_error(self):
        person, (event, cancellation) = self.in_bed(), self.one([("A21", "A52"), ("A09", "A33"), ("A10", "A32")])
        yield [self.adt(event, *person.segments(f11="XRAY^1"))]
        yield [self.adt(cancellation, *person.segments())]

    def come_back_in_error(self):
        person = self.one(each for each in self.people if each.away == "leave")
        yield [self.adt("A22", *person.segments())]
        yield [self.adt("A53", *person.segments())]

    def change_id(self):
        person = self.one(each for each in self.people if each.bed)
        ids = [person.id, *(self.number() for _ in range(3))]
        person.id = ids[-1]
        yield [self.adt(self.one(MERGES), pid(new), mrg(old)) for old, new in pairwise(ids)]

    def renumber(self):
        person, event = self.in_bed(), self.one(["A35", "A41", "A49", "A45", "A06", "A42", "A50"])
        if event in ("A42", "A50"):
            old, person.visit = mrg(visit=person.visit), self.number()
        else:
            old, person.account = mrg(account=person.account), self.number()
        yield [self.adt(event, pid(person.id, person.account), old, pv1("", person.visit))]

    def visit_a_clinic(self):
        person, visit = self.in_bed(), self.number()
        for event, place in (("A04", "CLINIC^1"), ("A02", "CLINIC^2"), ("A08", "CLINIC^2"), ("A03", "CLINIC^2")):
            yield [self.adt(event, pid(person.id, f"AC{visit}"), pv1(place, visit, "O"))]

    def contradict(self):
        person, event = self.in_bed(), self.one(["A08", "A54", "A23"])
        person.in_doubt = True
        yield [self.adt(event, *person.segments(person.bed if event == "A23" else "EAST^7"))]

    def make_noise(self):
        person, bed = self.in_bed(), self.one(BEDS)
        stranger = pid(self.number()), pv1(f"{bed}^^GH", self.number())
        namesake = pid(person.id, authority="OTHER"), pv1(f"{bed}^^OTHER", self.number())
        yield [
            *(self.adt(event, *stranger) for event in self.random.sample(SAY_NOTHING, 5)),
            *(self.adt(event, *namesake, facility="OTHER") for event in ("A01", "A02", "A03")),
            *(self.adt(event, *person.segments()) for event in ("A08", "A54")),
            *(self.adt(event, pid(person.id), pv1(bed, kind="N")) for event in ("A28", "A31")),
            self.adt("A43", pid(person.id), mrg(person.id)),
            self.adt("A01", *stranger, processing="T"),
        ]

    def put_on(self):
        patch, person, order = self.one(PATCHES), self.one(each for each in self.people if each.bed), self.number()
        self.wearers[patch], at = person, self.now
        if self.random.random() < 0.5:
            yield [pcim_message(patch, person.id, at)]
        else:
            yield [pcim_message(patch, self.one(self.people).id, at, order=order)]
            yield [pcim_message(patch, person.id, at, status="C", parent=order, issued=self.now)]

    def put_on_in_error(self):
        patch, person, order, at = self.one(PATCHES), self.in_bed(), self.number(), self.now
        if patch not in self.wearers:
            yield [pcim_message(patch, person.id, at, order=order)]
            yield [pcim_message(patch, person.id, at, status=self.one("DW"), parent=order, issued=self.now)]

    def take_off(self):
        patch = self.one(self.wearers)
        yield [pcim_message(patch, self.wearers.pop(patch).id, self.now, on=False)]

    def minutes(self):
        """The messages of each minute."""
        acts = [self.admit] * 3 + [self.transfer, self.put_on, self.come_back, self.change_id, self.renumber] * 2
        acts += [self.admit_to_a_mistyped_bed, self.admit_as_someone_else, self.admit_in_error, self.transfer_in_error]
        acts += [self.swap, self.discharge, self.discharge, self.discharge_in_error, self.go_away, self.go_away]
        acts += [self.go_away_in_error, self.come_back_in_error, self.visit_a_clinic, self.contradict, self.make_noise]
        acts += [self.put_on_in_error, self.take_off]
        for _ in range(STEPS):
            try:
                yield from self.one(acts)()
            except IndexError:
                continue

    def readings(self):
        """Each as topic, the id that it names, and the truth: its patient, "held" or None, and their bed."""
        for bed in self.random.sample([*BEDS, THEATRE], 3):
            is_kept = any(it.bed == bed and it.away for it in self.people)
            yield f"monitor/{bed[4:]}", None, self.lies_in(bed) or ("held" if is_kept else None), bed
        for patch in PATCHES:
            wearer = self.wearers.get(patch)
            yield f"patch/{patch[6:]}", None, wearer, wearer and self.place_of(wearer)
        scanned = self.one([*self.people, None])
        measured = scanned and self.measured_under(scanned)
        yield "trolley", scanned and scanned.id, measured, self.place_of(measured) if measured else ""

    def measured_under(self, wristband):
        """Whose a spot check under this person's id is, or "held"."""
        if wristband.bed:
            return wristband
        if wrongly_given := [person for person in self.people if person.admitted_as is wristband]:
            return self.uncorrected if wrongly_given == [self.uncorrected] else "held"
        return "held" if wristband.was_discharged else wristband


def charted(message):
    (row,) = (row for row in message.segments("OBX") if field(row, 2) == "NM")
    second = round(datetime.strptime(field(row, 14), "%Y%m%d%H%M%S%z").timestamp() - START_MS / 1000)
    assert readings(message)
    return second, (field(message.segment("PID"), 3).split("^")[0].strip('"') or None, field(message.segment("PV1"), 3))


async def live_a_day(folder, seed):
    """The engine is down all day, so that each reading leaves under the history as it stands at the end."""
    hospital, truth, engine = Hospital(seed), {}, Hl7Server()
    folder.mkdir()
    async with site_with(folder, engine=engine.url, patients='facility = "GH"') as site:
        for messages in hospital.minutes():
            site.now = hospital.now
            for message in messages:
                assert await site.tell(message) in ("AA", "CA"), message
            for topic, named, person, bed in hospital.readings():
                truth[site.measure(topic, **({"patient": named} if named else {}))] = person, bed or ""
            hospital.now += 60
            if hospital.random.random() < 0.03:
                await site.restart()
        await site.query("SELECT 1")
        with engine:
            await until(lambda: is_drained(site))
        held = {(ms - START_MS) // 1000 for (ms,) in await site.query(HELD)}
    found = dict(map(charted, engine.accepted)) | dict.fromkeys(held, "held")
    expected = {at: "held" if it == "held" else (it and it.id, bed) for at, (it, bed) in truth.items()}
    assert found == expected, f"seed {seed}"
    return hospital.events + Counter(
        "held" if it == "held" else "charted" if it[0] else "nobody's" for it in found.values()
    )


HELD = "SELECT time_ms FROM records JOIN jobs ON record = records.id WHERE state = 'held'"


async def is_drained(site):
    return not await site.query("SELECT 1 FROM jobs WHERE state = 'queued'")


async def test_every_reading_reaches_its_own_patient_whatever_the_feed_has_to_put_right(tmp_path):
    table, seen = {*events.KINDS, *events.IGNORED}, Counter()
    for seed in range(20):
        if seed < 5 or table - seen.keys():
            seen += await live_a_day(tmp_path / str(seed), seed)
    assert table - seen.keys() == set()
    assert min(seen["charted"], seen["held"], seen["nobody's"]) > 50


@pytest.mark.parametrize("event", ["Z99", "A47"])
async def test_the_model_notices_an_event_that_is_ignored(tmp_path, monkeypatch, event):
    monkeypatch.setattr(events, "IGNORED", {*events.IGNORED, event})
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(8):
            await live_a_day(tmp_path / str(seed), seed)
