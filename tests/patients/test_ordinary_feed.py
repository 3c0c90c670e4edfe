"""Some days of an ordinary ward's feed, which must cause no doubt and hold no reading, whatever the sender's habits."""

import random
from itertools import count

import pytest

from tests.patients.rig import hl7_time, pcim_message, pid, pv1, segment, site_with

LATE = 600
"""How long after a move the clerk enters it."""


class Ward:
    """Who really is in each bed, and the messages that the hospital sends about them."""

    def __init__(self, site, numbered_by, dated_by):
        self.site, self.numbered_by, self.dated_by = site, numbered_by, dated_by
        self.beds = dict.fromkeys(f"ICU^{n}" for n in range(1, 8))
        self.discharged, self.numbers, self.choose = [], count(), random.Random(1).choice

    def a_patient(self, but=None):
        return self.choose([(patient, bed) for bed, patient in self.beds.items() if patient not in (None, but)])

    def a_free_bed(self):
        return self.choose([bed for bed, patient in self.beds.items() if not patient])

    async def tell(self, event, *places, late=0, after=(), kind="I", visit="V", **more):
        """`places` are pairs of a patient and their PV1-3."""
        self.site.now += 5
        now, then = hl7_time(self.site.now), hl7_time(self.site.now - late)
        segments = [
            f"MSH|^~\\&|HIS|GH|||{now}||ADT^{event}|W{next(self.numbers)}|P|2.5",
            segment("EVN", f2=now, f6=then) if self.dated_by == "EVN-6" else segment("EVN", f2=then),
        ]
        for patient, place in places:
            segments.append(pid(patient, (visit + patient) * (self.numbered_by == "account")))
            segments.append(pv1(place, (visit + patient) * (self.numbered_by == "visit"), kind, **more))
        assert await self.site.tell("\r".join([*segments, *after])) == "AA"

    async def put_on_a_wearable(self, patient, bed):
        self.beds[bed] = patient
        assert await self.site.tell(pcim_message(f"patch-{patient}", patient, self.site.now)) == "CA"

    async def census(self):
        patient, bed = f"P{next(self.numbers)}", self.a_free_bed()
        await self.site.operate(bed, patient, self.site.now)
        await self.put_on_a_wearable(patient, bed)

    async def planned_admission(self):
        patient, bed = f"P{next(self.numbers)}", self.a_free_bed()
        await self.tell("A05", (patient, bed), kind="P")
        await self.tell("A08", (patient, self.a_patient()[1]), kind="P")
        await self.tell("A01", (patient, bed), late=LATE)
        await self.put_on_a_wearable(patient, bed)

    async def emergency_admission(self):
        patient, bed = f"P{next(self.numbers)}", self.a_free_bed()
        await self.tell("A04", (patient, "ED^1"), kind="E", late=2 * LATE)
        await self.put_on_a_wearable(patient, bed)
        await self.tell("A14", (patient, bed))
        await self.tell("A08", (patient, "ED^1"), kind="E")
        await self.tell("A06", (patient, bed), late=LATE, f6="ED^1")

    async def transfer(self):
        (patient, old), new = self.a_patient(), self.a_free_bed()
        await self.tell("A15", (patient, old), f42=new)
        await self.tell("A08", (patient, old))
        await self.tell("A02", (patient, new), late=LATE, f6=old)
        await self.tell("A08", (patient, new))
        self.beds |= {old: None, new: patient}

    async def swap(self):
        one, first = self.a_patient()
        other, second = self.a_patient(but=one)
        await self.tell("A08", (one, first))
        await self.tell("A17", (one, second), (other, first), late=LATE)
        self.beds |= {first: other, second: one}

    async def theatre(self):
        patient, bed = self.a_patient()
        await self.tell("A02", (patient, "OR^1"), f6=bed)
        self.site.now += 2 * LATE
        await self.tell("A08", (patient, "OR^1"))
        await self.tell("A02", (patient, bed), late=LATE, f6="OR^1")

    async def discharge(self):
        patient, bed = self.a_patient()
        await self.tell("A16", (patient, bed))
        await self.tell("A08", (patient, bed))
        await self.tell("A03", (patient, bed), late=LATE, f45=hl7_time(self.site.now - LATE))
        self.beds[bed] = None
        self.discharged.append((patient, bed))

    async def updates(self):
        patient, bed = self.a_patient()
        await self.tell("A08", (patient, bed))
        await self.tell("A31", (patient, ""), kind="N")
        await self.tell("A54", (patient, bed))

    async def billing(self):
        for place in self.discharged:
            await self.tell("A08", place)

    async def clinic(self):
        patient, visit = self.a_patient()[0], f"O{next(self.numbers)}"
        for event in ("A04", "A08", "A03"):
            await self.tell(event, (patient, "DIALYSIS^1"), kind="O", visit=visit)

    async def cancelled_transfer(self):
        (patient, bed), wrong = self.a_patient(), self.a_free_bed()
        await self.tell("A02", (patient, wrong), f6=bed)
        await self.tell("A08", (patient, wrong))
        await self.tell("A12", (patient, bed), f6=wrong)
        await self.tell("A08", (patient, bed))

    async def cancelled_discharge(self):
        place = self.a_patient()
        await self.tell("A03", place)
        await self.tell("A08", place, f45=hl7_time(self.site.now))
        await self.tell("A13", place)

    async def corrected_transfer(self):
        (patient, old), movement = self.a_patient(), f"ZBE|M{next(self.numbers)}|{hl7_time(self.site.now)}"
        new = self.a_free_bed()
        await self.tell("A02", (patient, "WEST^1"), f6=old, late=5, after=[movement])
        await self.tell("A08", (patient, "WEST^1"))
        await self.tell("Z99", (patient, new), after=[f"{movement}||UPDATE|N|A02"])
        self.beds |= {old: None, new: patient}

    async def admission_entered_again(self):
        patient, bed = f"P{next(self.numbers)}", self.a_free_bed()
        await self.tell("A01", (patient, bed))
        await self.tell("A08", (patient, bed))
        await self.tell("A11", (patient, bed))
        await self.tell("A01", (patient, "WEST^2"), late=15)

    async def absences(self):
        place = self.a_patient()
        for leave, back, more in (("A21", "A22", {}), ("A09", "A10", {"f11": "XRAY^1"})):
            await self.tell(leave, place, **more)
            self.site.now += 2 * LATE
            await self.tell("A08", place)
            await self.tell(back, place, late=LATE)


@pytest.mark.parametrize(("numbered_by", "dated_by"), [("visit", "EVN-6"), ("account", "EVN-2"), ("nothing", "EVN-6")])
async def test_ordinary_days_cause_no_doubt_and_hold_no_reading(tmp_path, numbered_by, dated_by):
    async with site_with(tmp_path) as site:
        ward = Ward(site, numbered_by, dated_by)
        for _ in range(4):
            await ward.census()
        day = [ward.planned_admission, ward.emergency_admission, ward.discharge, ward.discharge]
        day += [ward.transfer, ward.swap, ward.theatre, ward.updates, ward.billing, ward.clinic]
        day += [ward.cancelled_transfer, ward.cancelled_discharge, ward.absences]
        day += [ward.corrected_transfer, ward.admission_entered_again]
        for number in range(2):
            for happening in random.Random(number).sample(day, len(day)):
                site.now += 5400
                await happening()
                named = {f"monitor/{bed[4:]}": patient for bed, patient in ward.beds.items()}
                named |= {f"patch/{patient}": patient for patient in ward.beds.values() if patient}
                named["trolley"] = ward.a_patient()[0]
                times = [site.measure(topic, patient=patient) for topic, patient in named.items()]
                assert dict(zip(named, await site.whose(*times), strict=True)) == named, happening
                assert (await site.daemon.reporter.status()).conflicts == {}, happening
