"""Whose a reading is, case by case."""

import json

import pytest

from adapter.core.errors import UsageError
from adapter.patients.subjects import device_subject
from adapter.store import binding, history
from adapter.store.records import decode_body
from tests.delivery.rig import START_MS
from tests.patients.rig import EVERY_READING, adt_message, hl7_time, mrg, pcim_message, pid, pv1, segment, site_with
from tests.support.adt import patient_of
from tests.support.waiting import eventually

PATCH = device_subject("patch-a")
CUFF = {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 93}
DESATURATION = '[rules.low]\nsteps = [{ when = "spo2 < 90 and hr > 120", for = "3s" }]'


LEAVE_THE_BED_ALONE = {
    "registration of another visit": ("A04", pid("A"), pv1("CLINIC^1", "V2", "O")),
    "transfer of another visit": ("A02", pid("A"), pv1("DIALYSIS^2", "V2", "R")),
    "discharge of another account": ("A03", pid("A", "AC2"), pv1("ICU^1")),
    "change of class without a bed": ("A06", pid("A"), pv1("", "V1")),
    "the same number under another authority": ("A01", pid("A", authority="OTHER"), pv1("WEST^1")),
    "a namesake in another of our beds": ("A01", pid("A", authority="OTHER"), pv1("ICU^2")),
    "a pending transfer": ("A15", pid("B"), pv1("ICU^1")),
    "a preadmitted patient's update": ("A08", pid("B"), pv1("ICU^1", kind="P")),
    "an update to a finished visit": ("A08", pid("B"), pv1("ICU^1", f45="20200101")),
    "an update that names only the unit": ("A08", pid("A"), pv1("ICU", "V1")),
    "the registration of a preadmitted patient": ("A04", pid("B"), pv1("ICU^1", "V2", "P")),
    "a clinic's registration without any number": ("A04", pid("A"), pv1("CLINIC^1", kind="O")),
    "a clinic's discharge without any number": ("A03", pid("A"), pv1("CLINIC^1", kind="O")),
    "a change of class for a stranger's finished visit": ("A06", pid("B"), pv1("ICU^1", "V2", f45="20200101")),
    "a change of class for its patient's earlier visit": ("A07", pid("A"), pv1("WEST^1", "V0", "O", f45="20200101")),
    "a renumbering that shows its patient there": ("A50", pid("A"), mrg(visit="V1"), pv1("ICU^1", "V2")),
}


@pytest.mark.parametrize("message", LEAVE_THE_BED_ALONE.values(), ids=LEAVE_THE_BED_ALONE)
async def test_an_occupied_bed_is_neither_emptied_nor_doubted_by(tmp_path, message):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt(*message)
        assert (await site.who_has("monitor/1"), await site.problems()) == ("A", "")


PUT_IT_IN_DOUBT = {
    "its patient's visit in another bed": ("A08", pid("A"), pv1("WEST^1", "V1")),
    "another patient in it": ("A08", pid("B"), pv1("ICU^1")),
    "another patient, in an event that is not understood": ("Z42", pid("B"), pv1("ICU^1")),
    "the departure of a patient who never had it": ("A03", pid("B"), pv1("ICU^1")),
    "a transfer to nowhere": ("A02", pid("A"), pv1("", "V1")),
    "the deletion of its visit": ("A23", pid("A"), pv1("ICU^1", "V1")),
    "a correction without a movement": ("Z99", pid("A"), pv1("ICU^2", "V1")),
    "its patient's id given to another": ("A43", pid("B"), mrg("A")),
    "a return from leave to another bed": ("A22", pid("A"), pv1("ICU^2", "V1")),
    "a return from a temporary place to another ward": ("A10", pid("A"), pv1("WEST^2", "V1")),
    "another patient's leave from it": ("A21", pid("B"), pv1("ICU^1", "V2")),
    "a renumbering that shows its patient elsewhere": ("A50", pid("A"), mrg(visit="V1"), pv1("WEST^1", "V2")),
    "a merge that shows another patient in it": ("A18", pid("B"), mrg("C"), pv1("ICU^1", "V2")),
    "a transfer into it of a finished visit": ("A02", pid("B"), pv1("ICU^1", "V2", f45="20200101")),
}


@pytest.mark.parametrize("message", PUT_IT_IN_DOUBT.values(), ids=PUT_IT_IN_DOUBT)
async def test_a_bed_is_in_doubt_until_a_person_settles_it_after(tmp_path, message):
    async with site_with(tmp_path) as site:
        await site.admit()
        before = site.measure("monitor/1")
        await site.adt(*message)
        during = site.measure("monitor/1")
        assert await site.whose(before, during) == ["A", None]
        assert "vitalgate patient assign 'ICU^1'" in await site.problems()
        await site.operate("ICU^1", "A", since=before)
        assert (await site.whose(during), await site.problems()) == (["A"], "")


@pytest.mark.parametrize(("unassigned", "in_doubt"), [("drop", "held"), ("hold", "held"), ("send", "queued")])
async def test_the_readings_of_a_bed_in_doubt_are_never_dropped(tmp_path, unassigned, in_doubt):
    jobs = "SELECT state, patient_id FROM jobs JOIN records ON records.id = record"
    async with site_with(tmp_path, destination=f'{EVERY_READING}\nunassigned = "{unassigned}"') as site:
        await site.admit()
        await site.adt("A08", pid("A", "AC1"), pv1("ICU^2", "V1"))
        during = site.measure("monitor/1")
        assert await site.query(jobs) == [(in_doubt, None)]
        await site.operate("ICU^1", "A", since=during)
        assert await site.query(jobs) == [("queued", "A")]


@pytest.mark.parametrize("event", ["A06", "A07", "A08"])
@pytest.mark.parametrize("readmitted", [False, True])
async def test_a_late_change_to_a_finished_visit_leaves_the_next_patient_in_the_bed(tmp_path, event, readmitted):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A03", pid("A", "AC1"), pv1("ICU^1", "V1"))
        await site.admit("B", "ICU^1", "V2", "AC2")
        if readmitted:
            await site.admit("A", "ICU^2", "V3", "AC3")
        await site.adt(event, pid("A", "AC1"), pv1("ICU^1", "V1"))
        assert [await site.who_has(f"monitor/{n}") for n in (1, 2)] == ["B", "A" if readmitted else None]
        assert await site.problems() == ""


async def test_an_update_to_a_cancelled_admission_leaves_the_next_patient_in_the_bed(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A11", pid("A"), pv1("ICU^1", "V1"))
        await site.admit("B", "ICU^1", "V2", "AC2")
        await site.adt("A08", pid("A"), pv1("ICU^1", "V1"))
        assert (await site.who_has("monitor/1"), await site.problems()) == ("B", "")


async def test_a_patient_who_is_discharged_from_emergency_can_be_admitted_by_a_change_of_class(tmp_path):
    async with site_with(tmp_path) as site:
        await site.adt("A04", pid("A"), pv1("ICU^9", "V1", "E"))
        await site.adt("A03", pid("A"), pv1("ICU^9", "V1", "E"))
        await site.adt("A06", pid("A"), pv1("ICU^1", "V1"))
        assert await site.who_has("monitor/1") == "A"


async def test_a_doubt_goes_when_the_transfer_that_explains_it_comes_late(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A08", pid("A"), pv1("ICU^2", "V1"))
        await site.adt("A02", pid("A"), pv1("ICU^2", "V1"), at=site.now - 10)
        assert (await site.who_has("monitor/2"), await site.problems()) == ("A", "")


@pytest.mark.parametrize("dates_evn_2_back", [False, True])
@pytest.mark.parametrize("delivered", [list, reversed])
async def test_an_update_that_was_sent_before_a_backdated_swap_causes_no_doubt(tmp_path, dates_evn_2_back, delivered):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.admit("B", "ICU^2", "V2", "AC2")
        update = adt_message("A08", 300, pid("A"), pv1("ICU^1", "V1"))
        swap = adt_message("A17", 200, pid("A"), pv1("ICU^2", "V1"), pid("B"), pv1("ICU^1", "V2"), issued=400)
        if dates_evn_2_back:
            swap = swap.replace(segment("EVN", f2=hl7_time(400), f6=hl7_time(200)), segment("EVN", f2=hl7_time(200)))
        site.now = 400
        assert [await site.tell(message) for message in delivered([update, swap])] == ["AA", "AA"]
        assert ([await site.who_has(f"monitor/{n}") for n in (1, 2)], await site.problems()) == (["B", "A"], "")
        await site.adt("A08", pid("A"), pv1("ICU^1", "V1"))
        assert [await site.who_has(f"monitor/{n}") for n in (1, 2)] == [None, None]


@pytest.mark.parametrize("clinic", ["DIALYSIS", "DIALYSIS^1"])
@pytest.mark.parametrize("visit", ["", "V2"])
@pytest.mark.parametrize("kind", ["I", "B", "by hand"])
async def test_a_stay_without_numbers_outlasts_a_visit_to_a_clinic(tmp_path, kind, visit, clinic):
    async with site_with(tmp_path) as site:
        if kind == "by hand":
            await site.operate("ICU^1", "A", 0)
        else:
            await site.adt("A01", pid("A"), pv1("ICU^1", kind=kind))
        for event in ("A04", "A08", "A03"):
            await site.adt(event, pid("A"), pv1(clinic, visit, "O"))
            assert await site.who_has("monitor/1") == "A"
        await site.adt("A08", pid("A"), pv1("ICU^1"))
        assert (await site.who_has("monitor/1"), await site.problems()) == ("A", "")
        await site.adt("A08", pid("A"), pv1("WEST^1"))
        assert await site.who_has("monitor/1") is None


async def test_a_stay_of_no_known_class_ends_with_an_outpatients_discharge_that_may_be_its_own(tmp_path):
    async with site_with(tmp_path) as site:
        await site.operate("ICU^1", "A", 0)
        await site.adt("A03", pid("A"), pv1("", "V1", "O"))
        assert await site.who_has("monitor/1") is None


@pytest.mark.parametrize(
    "update",
    [("A08", pv1("ICU^1", "V0", f45="20200101")), ("A08", pv1("ICU^1", "V2", "P")), ("A31", pv1("ICU^1", "V0"))],
    ids=["finished", "planned", "out of date"],
)
async def test_a_stay_from_a_census_still_ends_after_an_update_to_another_visit_in_that_bed(tmp_path, update):
    async with site_with(tmp_path) as site:
        await site.operate("ICU^1", "A", 0)
        await site.adt(update[0], pid("A"), update[1])
        assert await site.who_has("monitor/1") == "A"
        await site.adt("A03", pid("A"), pv1("ICU^1", "V1"))
        assert await site.who_has("monitor/1") is None


async def test_the_stub_of_an_update_to_the_person_leaves_the_class_of_the_stay(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A31", pid("A", name="ROE^PAT"), pv1("", kind="N"))
        site.measure("monitor/1")
        ((patient,),) = await site.query("SELECT patient FROM records WHERE kind = 'vitals'")
        assert {"ROE", "I"} <= set(json.loads(patient).values())


async def test_a_bed_that_two_facilities_name_is_in_doubt_unless_ours_is_named(tmp_path):
    for name, setting, expected in (("unset", "", [None, None]), ("set", 'facility = "gh"', ["A", "A"])):
        (tmp_path / name).mkdir()
        async with site_with(tmp_path / name, patients=setting) as site:
            await site.admit(bed="ICU^1^^GH")
            before = site.measure("monitor/1")
            await site.admit("B", bed="ICU^1^^OTHER")
            assert await site.whose(before, site.measure("monitor/1")) == expected
            assert ("set facility" in await site.problems()) == (not setting)


async def test_another_hospitals_message_is_ignored_where_an_authority_is_set(tmp_path):
    async with site_with(tmp_path, patients='id_authority = "GH"') as site:
        await site.admit()
        for bed in ("WEST^1", "ICU^1", "ICU^1^^OTHER"):
            await site.adt("A01", pid("A", authority="OTHER"), pv1(bed), facility="OTHER")
        await site.adt("A01", segment("PID", f3="B^^^OTHER^MR~123^^^^SS"), pv1("ICU^1^^OTHER"), facility="OTHER")
        await site.adt("A40", pid("A"), segment("MRG", f1="B^^^OTHER^MR"))
        assert await site.who_has("monitor/1") == "A"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, None), ({"patients": 'processing_ids = ["t"]'}, "A"), ({"destination": "production = false"}, "A")],
)
async def test_a_training_message_moves_nobody_in_production(tmp_path, settings, expected):
    async with site_with(tmp_path, **settings) as site:
        await site.adt("A01", pid("A"), pv1("ICU^1"), processing="T")
        assert await site.who_has("monitor/1") == expected


async def test_a_bed_is_known_by_its_aliases_and_with_subcomponents(tmp_path):
    async with site_with(tmp_path, patients='aliases = { "ICU^7" = ["SICU^7^A"] }') as site:
        await site.admit("A", "SICU^7^A")
        await site.admit("B", "ICU&2.999.5&ISO^3")
        assert (await site.who_has("monitor/7"), await site.who_has("monitor/3")) == ("A", "B")
        stay = await site.daemon.store.call(history.stay_at, "ICU^3", 2**61)
        assert stay.patient.location == (("ICU", "2.999.5", "ISO"), ("3",))


async def test_a_moved_account_takes_its_stay_and_leaves_no_detail_of_the_wrong_patient(tmp_path):
    async with site_with(tmp_path) as site:
        await site.adt("A01", pid("A", "AC1", name="WRONG^ONE"), pv1("ICU^1", "V1"))
        await site.adt("A44", pid("B", "AC1", name="RIGHT"), mrg("A", "AC1"))
        late = adt_message("A02", 90, pid("A", name="WRONG^ONE"), pv1("ICU^2", "V1"))
        assert await site.tell(late) == "AA"
        stays = await site.daemon.store.call(history.stays)
        assert [(it.bed, it.patient.id, it.patient.family, it.patient.given) for it in stays] == [
            ("ICU^1", "B", "RIGHT", ""),
            ("ICU^2", "B", "RIGHT", ""),
        ]
        await site.admit("A", "ICU^3", "V9", "AC9")
        assert (await site.who_has("monitor/2"), await site.who_has("monitor/3")) == ("B", "A")


async def test_a_renumbered_visit_is_ended_by_its_new_number(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A50", pid("A"), mrg(visit="V1"), pv1("ICU^1", "V2"))
        await site.adt("A03", pid("A"), pv1("ICU^1", "V2"))
        assert await site.who_has("monitor/1") is None


async def test_a_correction_of_a_past_movement_changes_its_time(tmp_path):
    async with site_with(tmp_path) as site:
        await site.adt("A01", pid("A"), pv1("ICU^1"), segment("ZBE", f1="M1"))
        await site.adt("A02", pid("A"), pv1("ICU^2"), segment("ZBE", f1="M2"))
        early = site.measure("monitor/1", at=30)
        await site.adt(
            "Z99", pid("A"), pv1("ICU^1"), segment("ZBE", f1="M1", f2="20000101", f4="UPDATE", f5="Y"), at=20
        )
        assert await site.whose(early, site.measure("monitor/2")) == ["A", "A"]


async def test_temporary_moves_can_be_turned_off(tmp_path):
    async with site_with(tmp_path, patients="temporary_moves = false") as site:
        await site.admit()
        await site.adt("A09", pid("A"), pv1("ICU^1", "V1", f11="XRAY^1"))
        assert await site.who_has("monitor/1") == "A"


@pytest.mark.parametrize(
    ("check", "expected"),
    [("known", ["A", "held", "A", "A"]), ("strict", ["A", "held", "held", "A"]), ("off", ["A", "A", "A", "A"])],
)
async def test_the_patient_whom_a_fixed_monitor_names_is_checked(tmp_path, check, expected):
    async with site_with(tmp_path, monitor=f'patient_check = "{check}"') as site:
        await site.admit()
        await site.admit("B", "ICU^2", "V2", "AC2")
        assert [await site.who_has("monitor/1", patient=named) for named in ("A", "B", "NOBODY", "V1")] == expected


async def test_an_id_that_nobody_knows_gives_a_warning_that_names_no_patient(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        site.measure("monitor/1", patient="SECRET")
        (note,) = (await site.daemon.reporter.status()).notes
        assert "monitor-1 names an id that nobody knows" in note and "SECRET" not in note


@pytest.mark.parametrize("by", ["the feed", "a person for the device", "a person for the history"])
async def test_held_readings_go_once_they_are_settled_by(tmp_path, by):
    async with site_with(tmp_path, destination='min_interval = "0s"\nunassigned = "drop"') as site:
        await site.admit()
        await site.admit("B", "ICU^2", "V2", "AC2")
        held = site.measure("monitor/1", patient="B")
        assert "held since the device names another patient" in await site.problems()
        if by == "the feed":
            await site.adt("A02", pid("B"), pv1("ICU^1", "V2"), at=held - 1)
        else:
            await site.operate("ICU^1", "B" if "device" in by else "A", since=held - 1)
        assert await site.whose(held) == ["A" if "history" in by else "B"]
        assert await site.query("SELECT state FROM jobs") == [("queued",)]


async def test_two_patients_with_equal_values_in_one_minute_are_both_charted(tmp_path):
    async with site_with(tmp_path, destination="", trolley='bed = "ICU^1"') as site:
        await site.admit("IN-THE-BED")
        for patient in ({"patient": "A", "nurse": "N7"}, {"patient": "B"}, {}, {"patient": "A"}):
            site.measure("trolley", at=100, spo2=97, **CUFF, **patient)
        rows = await site.query("SELECT patient_id, bed, body FROM records WHERE kind = 'vitals'")
        found = [(who, bed, decode_body(body).operator, decode_body(body).values) for who, bed, body in rows]
        values = {"spo2": 97, **CUFF}
        assert found == [("A", "ICU^1", "N7", values), ("B", "ICU^1", "", values), (None, "ICU^1", "", values)]


async def test_a_spot_check_follows_a_merge_that_only_it_has_named_and_can_be_corrected(tmp_path):
    async with site_with(tmp_path) as site:
        at = site.measure("trolley", patient="TEMP")
        await site.query("SELECT 1")
        await site.adt("A40", pid("LASTING"), mrg("TEMP"))
        assert await site.whose(at) == ["LASTING"]
        await site.operate(device_subject("trolley"), "OTHER", at - 1, at + 1)
        assert await site.whose(at) == ["OTHER"]


async def test_under_strict_a_spot_check_waits_for_its_patients_admission(tmp_path):
    async with site_with(tmp_path, trolley='patient_check = "strict"', patients='beds = ["4W^*"]') as site:
        site.now = 100
        at = site.measure("trolley", patient="A")
        assert await site.whose(at) == ["held"]
        await site.adt("A01", pid("A"), pv1("4W^12"), at=50)
        assert await site.query("SELECT patient_id, bed FROM records") == [("A", "4W^12")]


async def test_an_unvalidated_association_counts_from_its_own_time_once_it_is_confirmed(tmp_path):
    async with site_with(tmp_path) as site:
        site.now = 100
        assert await site.tell(pcim_message("a", "A", 50, status="R", order="O1")) == "CA"
        at = site.measure("patch/a")
        assert await site.whose(at) == [None]
        site.now = 200
        await site.tell(pcim_message("a", "A", None, parent="O1", issued=200))
        assert await site.whose(at) == ["A"]


async def test_a_rule_watches_a_patients_wearable_and_monitor_together(tmp_path):
    (tmp_path / "rules.toml").write_text(DESATURATION)
    async with site_with(tmp_path, top='rules = ["rules.toml"]', destination='send = ["events"]') as site:
        await site.admit()
        await site.operate(PATCH, "A", since=site.now)
        for _ in range(5):
            site.measure("monitor/1", hr=130)
            site.measure("patch/a", spo2=85)
        await site.operate(PATCH, "B", since=site.now + 1)
        for _ in range(5):
            site.measure("patch/a", spo2=85)
            site.measure("monitor/1", hr=130)
        rows = await site.query("SELECT patient_id, bed, body FROM records")
        assert [(who, bed) for who, bed, body in rows if decode_body(body).event.phase == "start"] == [("A", "ICU^1")]


async def test_an_episode_of_a_patient_without_a_bed_survives_a_restart_and_ends_in_their_chart(tmp_path):
    (tmp_path / "rules.toml").write_text(DESATURATION)
    async with site_with(tmp_path, top='rules = ["rules.toml"]', destination='send = ["events"]') as site:
        await site.operate(PATCH, "SECRET", since=0)
        for seconds in (6, 3):
            for _ in range(seconds):
                site.measure("patch/a", spo2=85, hr=130)
            assert "SECRET" not in repr(await site.daemon.reporter.status())
            await site.restart()
        await site.operate(PATCH, "B", since=site.now + 1)
        site.measure("patch/a", spo2=97, hr=70)
        rows = await site.query("SELECT patient_id, body FROM records")
        assert [(who, decode_body(body).event.phase) for who, body in rows] == [("SECRET", "start"), ("SECRET", "end")]


@pytest.mark.parametrize("topic", ["monitor/1", "patch/a", "trolley"])
async def test_five_minutes_of_readings_without_a_patient_need_attention(tmp_path, topic):
    async with site_with(tmp_path) as site:
        for minute in range(6):
            assert "no patient" not in await site.problems(), minute
            site.measure(topic)
            site.now += 60
        assert "given readings with no patient for over five minutes" in await site.problems()
        if topic != "trolley":
            await site.operate("ICU^1" if "monitor" in topic else PATCH, "A", since=site.now)
            assert "no patient" not in await site.problems()


async def test_an_assignment_for_a_time_past_retention_is_refused(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit()
        await site.adt("A03", pid("A"), pv1("ICU^1", "V1"))
        await site.daemon.store.call(history.purge, START_MS + 1_000_000)
        with pytest.raises(UsageError, match="past retention; nothing was changed"):
            await site.operate("ICU^1", "B", 70, 80)


async def begin_rebinding(site, monkeypatch, records):
    """Give a stay of A to B, with the daemon's own rebinding stopped, so that most of its records still wait."""
    await site.admit()
    for _ in range(records):
        site.measure("monitor/1")
    await site.query("SELECT 1")
    await site.daemon._stop_task("rebinding")
    monkeypatch.setattr(binding, "CHUNK", 4)
    await site.operate("ICU^1", "B", since=0)


async def records_rebound(site):
    count = "SELECT count(*) FROM records WHERE patient_id = 'B'"
    return await site.daemon.store.call(lambda db: db.execute(count).fetchone()[0])


async def test_a_long_stay_is_bound_again_in_pieces_and_nothing_leaves_before_its_turn(tmp_path, engine, monkeypatch):
    engine.stop()
    async with site_with(tmp_path, engine=engine.url) as site:
        await begin_rebinding(site, monkeypatch, records=30)
        assert await records_rebound(site) < 30
        engine.start()
        await eventually(lambda: len(engine.accepted) == 30)
    assert {patient_of(message) for message in engine.accepted} == {"B"}


async def test_a_command_that_waits_for_rebinding_has_no_ready_message_dropped(tmp_path, monkeypatch):
    async with site_with(tmp_path) as site:
        await begin_rebinding(site, monkeypatch, records=12)
        interruptions, waits = [], 0
        monkeypatch.setattr(site.daemon.consumers, "interrupt", lambda: interruptions.append(waits))
        while (await site.daemon.command("rebind", {}))["more"]:
            waits += 1
        assert waits
        assert not interruptions
        assert await records_rebound(site) == 12


async def test_a_stay_by_hand_does_not_take_the_number_of_an_open_visit_to_a_clinic(tmp_path):
    async with site_with(tmp_path) as site:
        await site.admit(bed="ICU^2")  # an earlier stay, by which the history knows the patient
        await site.adt("A03", pid("A", "AC1"), pv1("ICU^2", "V1"))
        await site.adt("A04", pid("A", "AC2"), pv1("DIALYSIS^1", "V2", "R"))
        await site.operate("ICU^1", "A", since=site.now + 1)
        assert await site.who_has("monitor/1") == "A"
        await site.adt("A03", pid("A", "AC3"), pv1("ICU^1", "V3"))
        assert await site.who_has("monitor/1") is None
