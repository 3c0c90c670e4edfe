"""Ids that are used again, visits that move to another patient, and what follows for trolleys and wearables."""

import pytest

from adapter.core.errors import UsageError
from adapter.core.model import PatientId
from adapter.driver import Readings
from adapter.patients.subjects import device_subject
from adapter.store import misplaced
from tests.delivery.rig import START_MS, until
from tests.patients.rig import adt_message, mrg, pcim_message, pid, pv1, site_with

TROLLEY = device_subject("trolley")


async def reuse_a_temporary_id(site):
    """TEMP in ICU^1 becomes A, and the next emergency, in ICU^2, is TEMP again."""
    await site.adt("A40", pid("A"), mrg("TEMP"))
    await site.admit("TEMP", "ICU^2", "V2", "AC2")


async def test_an_id_that_was_merged_away_means_another_patient_once_a_new_visit_begins_under_it(tmp_path, engine):
    async with site_with(tmp_path, engine=engine.url) as site:
        await site.admit("TEMP")
        first = site.measure("trolley", patient="TEMP"), site.measure("monitor/1", patient="TEMP")
        await until(lambda: site.query("SELECT 1 FROM job_counts WHERE state = 'delivered' AND n = 2"))
        await reuse_a_temporary_id(site)
        await site.restart()
        second = site.measure("trolley", patient="TEMP"), site.measure("monitor/2", patient="TEMP")
        assert await site.whose(*first, site.measure("monitor/1"), *second) == ["A", "A", "A", "TEMP", "TEMP"]
        await site.adt("A40", pid("B"), mrg("TEMP"))
        await site.adt("A47", pid("A2"), mrg("A"))
        assert await site.whose(*first, *second) == ["A2", "A2", "B", "B"]
        assert await site.daemon.store.call(misplaced.listed) == []


async def test_a_replay_of_the_first_merge_does_not_take_the_second_patient(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit("TEMP")
        await reuse_a_temporary_id(site)
        assert await site.tell(adt_message("A40", 120, pid("A"), mrg("TEMP"))) == "AA"
        assert [await site.who_has(f"monitor/{n}") for n in (1, 2)] == ["A", "TEMP"]


async def test_a_known_visit_may_go_on_under_its_retired_id(tmp_path):
    async with site_with(tmp_path) as site:
        await site.adt("A04", pid("TEMP", "AC1"), pv1("ICU^1", "V1", "E"))
        await site.adt("A40", pid("A"), mrg("TEMP"))
        await site.admit("TEMP", "ICU^2", "V2", "AC1")
        assert [await site.who_has(f"monitor/{n}") for n in (1, 2)] == [None, "A"]


async def test_an_spo2_scale_stays_with_its_patient_when_their_old_id_is_used_again(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit("TEMP")
        choice = {"subject": None, "patient_id": "TEMP", "scale": 2, "user": "doctor", "now_ms": START_MS}
        await site.daemon.command("spo2_scale", choice)
        await reuse_a_temporary_id(site)
        assert site.daemon.pipeline.ward.spo2_scales == {"A": 2}


MOVES = {
    "A44": (pid("B", "AC1"), mrg("A", "AC1")),
    "A45": (pid("B", "AC2"), mrg("A", "AC1", "V1")),
    "A41": (pid("B", "AC2"), mrg("A", "AC1")),
    "A42": (pid("B"), mrg("A", visit="V1"), pv1("ICU^1", "V2")),
}


@pytest.mark.parametrize("event", MOVES)
async def test_a_moved_visit_takes_the_readings_of_every_kind_of_device(tmp_path, event):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.tell(pcim_message("a", "A", site.now))
        before = site.measure("monitor/1"), site.measure("patch/a"), site.measure("trolley", patient="A")
        await site.adt(event, *MOVES[event])
        after = site.measure("monitor/1"), site.measure("patch/a"), site.measure("trolley", patient="A")
        assert await site.whose(*before, *after) == ["B", "B", "B", "B", "B", "held"]
        await site.admit("A", "ICU^2", "V9", "AC9")
        assert await site.who_has("trolley", patient="A") == "A"


async def test_a_device_that_was_attached_while_the_move_was_on_its_way_goes_with_the_visit(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        site.now += 100
        await site.operate(device_subject("patch-a"), "A", since=site.now)
        await site.tell(adt_message("A44", site.now - 30, *MOVES["A44"]))
        assert await site.who_has("patch/a") == "B"


async def test_a_spot_check_is_held_if_it_could_be_of_the_moved_visit_or_of_another(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A04", pid("A", "AC9"), pv1("CLINIC^1", "V9", "O"))
        at = site.measure("trolley", patient="A")
        await site.adt("A44", *MOVES["A44"])
        assert await site.whose(at) == ["held"]


async def test_a_device_put_on_before_the_moved_visit_began_is_in_doubt(tmp_path):
    async with site_with(tmp_path) as site:
        await site.tell(pcim_message("a", "A", site.now))
        await site.admit()
        await site.adt("A44", *MOVES["A44"])
        assert await site.who_has("patch/a") is None
        assert "the visit of this device's patient" in await site.problems()


@pytest.mark.parametrize("message", [("A11", pid("A"), pv1("ICU^1", "V1")), ("A43", pid("B"), mrg("A"))])
async def test_a_device_is_in_doubt_once_its_patients_admission_or_id_is_taken_back(tmp_path, message):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.tell(pcim_message("a", "A", site.now))
        await site.adt(*message)
        assert await site.who_has("patch/a") is None
        await site.operate(device_subject("patch-a"), "A", since=site.now)
        assert await site.who_has("patch/a") == "A"


@pytest.mark.parametrize(("verdict", "expected"), [("F", "B"), ("W", "A")])
async def test_a_device_is_in_doubt_while_a_report_that_moves_it_awaits_validation(tmp_path, verdict, expected):
    async with site_with(tmp_path) as site:
        await site.tell(pcim_message("a", "A", 0))
        site.now = 60
        await site.tell(pcim_message("a", "B", 60, status="R", order="O2"))
        at = site.measure("patch/a")
        assert await site.whose(at) == [None]
        await site.tell(pcim_message("a", "B", 60, status=verdict, parent="O2", issued=61))
        assert await site.whose(at) == [expected]


async def test_a_wrong_association_is_withdrawn_though_it_was_repeated_under_another_number(tmp_path):
    async with site_with(tmp_path) as site:
        site.now = 100
        await site.tell(pcim_message("a", "A", 10, order="O1"))
        await site.tell(pcim_message("a", "A", 10, order="O2", issued=50))
        await site.tell(pcim_message("a", "A", 10, status="W", parent="O1", issued=90))
        assert await site.who_has("patch/a") is None


async def test_a_visit_that_is_moved_back_is_its_first_patients_again(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A44", *MOVES["A44"])
        await site.adt("A44", pid("A", "AC1"), mrg("B", "AC1"))
        assert [await site.who_has("monitor/1"), await site.who_has("trolley", patient="A")] == ["A", "A"]


async def test_a_merge_of_accounts_may_name_the_patient_by_a_retired_id(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A40", pid("B"), mrg("A"))
        await site.adt("A41", *MOVES["A41"])
        assert await site.who_has("monitor/1") == "B"
        await site.adt("A03", pid("B", "AC2"), pv1(""))
        assert await site.who_has("monitor/1") is None


async def test_a_discharged_patient_is_held_though_the_trolley_gives_an_authority_of_its_own(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A03", pid("A"), pv1("ICU^1", "V1"))
        site.now += 1
        pipeline, named = site.daemon.pipeline, [PatientId("A", "Hospital", "PI")]
        pipeline.handle(pipeline.devices["trolley"], Readings({"hr": 70}, patient=named), site.daemon.clock.arrival())
        assert await site.whose(site.now) == ["held"]


async def test_a_correction_of_a_trolley_is_refused_if_its_period_covers_several_patients(tmp_path):
    async with site_with(tmp_path) as site:
        times = site.measure("trolley", patient="A"), site.measure("trolley", patient="B")
        await site.whose(*times)
        with pytest.raises(UsageError, match="name 2 different patients"):
            await site.operate(TROLLEY, "C", times[0], times[1] + 1)
        await site.operate(TROLLEY, "C", times[0], times[1])
        assert await site.whose(*times) == ["C", "B"]


async def test_a_pcim_id_that_fits_two_entries_attaches_neither(tmp_path):
    clip = '[devices."clip-{device}"]\ndriver = "json"\nurl = "mqtt://127.0.0.1:1"\ntopic = "clip/{device}"\n'
    async with site_with(tmp_path, patch=clip + 'patient_from = "association"') as site:
        assert await site.tell(pcim_message("patch-7", "A", 0)) == "CA"
        site.now = 60
        assert await site.tell(pcim_message("7", "B", 60)) == "CE"
        assert [await site.who_has(topic) for topic in ("patch/7", "clip/7")] == [None, None]


async def test_a_trolley_that_rests_between_rounds_needs_no_attention(tmp_path):
    async with site_with(tmp_path, destination='send = ["technical"]') as site:
        site.measure("trolley", patient="A")
        site.now += 3600
        site.daemon.pipeline.tick()
        assert "trolley" not in await site.problems()
