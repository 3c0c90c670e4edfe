"""Messages, scores and strips that are made of several devices' readings, when one device turns out to be another's."""

from adapter.core.model import PatientId
from adapter.driver import Readings
from adapter.patients.subjects import device_subject
from adapter.store import misplaced
from adapter.store.records import decode_body
from tests.delivery.rig import START_MS, until
from tests.patients.rig import site_with
from tests.support.adt import is_withdrawal, patient_of
from tests.support.hl7 import readings
from tests.support.waiting import eventually

GROUPED = 'group_by = "bed"\npick = "median"\nmin_interval = "60s"\nsend = ["vitals"]'
BAND = '[devices.band]\ndriver = "json"\nurl = "mqtt://127.0.0.1:1"\ntopic = "band"\npatient_from = "association"'
"""Its name comes before the monitor's, so it leads a message of both."""
ON_BAND, ON_PATCH = device_subject("band"), device_subject("patch-a")
HR, SPO2 = "147842", "150456"


def chart(engine):
    return [(patient_of(it), readings(it), *["withdrawn"] * is_withdrawal(it)) for it in engine.accepted]


async def measure_a_minute(site, attached):
    """A in ICU^1 wears the band from `attached` seconds into the minute."""
    await site.admit()
    await site.admit("B", "ICU^2", "V2", "AC2")
    site.now = 180
    await site.operate(ON_BAND, "A", since=180 + attached)
    while site.now < 230:
        if site.measure("monitor/1", hr=61) >= 180 + attached:
            site.measure("band", spo2=95)
    site.daemon.pipeline.publisher.flush()
    await site.query("SELECT 1")


async def test_a_device_that_is_put_on_within_an_interval_shares_the_beds_message(tmp_path, engine):
    async with site_with(tmp_path, engine=engine.url, patch=BAND, destination=GROUPED) as site:
        await measure_a_minute(site, attached=20)
        await eventually(lambda: chart(engine) == [("A", {HR: 61, SPO2: 95})])


async def test_a_waiting_message_of_two_devices_is_split_when_one_was_on_another_patient(tmp_path, engine):
    engine.stop()
    async with site_with(tmp_path, engine=engine.url, patch=BAND, destination=GROUPED) as site:
        await measure_a_minute(site, attached=0)
        await site.operate(ON_BAND, "B", since=170)
        await site.admit("B", "ICU^3", "V2", "AC2")  # any further change binds the record again
        engine.start()
        await eventually(lambda: len(engine.accepted) == 2)
        assert sorted(chart(engine), key=str) == [("A", {HR: 61}), ("B", {SPO2: 95})]
        assert await site.query("SELECT * FROM discards") == []


async def test_a_retracted_message_of_two_devices_goes_again_in_parts_to_both_patients(tmp_path, engine):
    async with site_with(tmp_path, engine=engine.url, patch=BAND, destination=GROUPED) as site:
        await measure_a_minute(site, attached=0)
        await until(lambda: site.query("SELECT 1 FROM jobs WHERE state = 'delivered'"))
        await site.operate(ON_BAND, "B", since=170)
        (listed,) = await site.daemon.store.call(misplaced.listed)
        await site.daemon.command("retract", {"messages": [listed["id"]], "dismiss": False, "user": "nurse"})
        await eventually(lambda: len(engine.accepted) == 4)
        assert is_withdrawal(engine.accepted[1])
        assert sorted(chart(engine)[2:], key=str) == [("A", {HR: 61}), ("B", {SPO2: 95})]


async def test_a_shared_message_is_found_by_each_of_its_devices(tmp_path, engine):
    async with site_with(tmp_path, engine=engine.url, destination=GROUPED) as site:
        await site.admit()
        await site.operate(ON_PATCH, "A", since=60)
        site.measure("monitor/1", hr=61)
        site.measure("patch/a", spo2=95)
        site.daemon.pipeline.publisher.flush()
        await until(lambda: site.query("SELECT 1 FROM jobs WHERE state = 'delivered'"))
        period = {"since_ms": START_MS, "until_ms": START_MS + 120_000, "window_ms": 0}
        for subject, device, values in (("ICU^1", "monitor-1", {"hr": 61}), (ON_PATCH, "patch-a", {"spo2": 95})):
            found = await site.daemon.command("explain", period | {"bed": subject, "device": device})
            assert [job["values"] for job in found["jobs"]] == [values]
        await site.operate(ON_PATCH, "B", since=60)
        listed = [await site.daemon.store.call(misplaced.listed, device=name) for name in ("patch-a", "patch-b")]
        assert list(map(len, listed)) == [1, 0]


async def stored(site, is_wanted):
    rows = await site.query("SELECT iif(hold = '', patient_id, 'held'), body FROM records ORDER BY id")
    return [(who, body) for who, encoded in rows if is_wanted(body := decode_body(encoded))]


async def scores(site):
    found = await stored(site, lambda body: "news2_at_least" in body.values)
    return [(who, body.values["news2_at_least"]) for who, body in found]


def let_the_score_be_made(site):
    site.now += 70
    site.daemon.pipeline.tick()


async def test_a_score_of_two_devices_goes_to_nobody_if_one_of_them_was_on_another_patient(tmp_path):
    for last in ("monitor/1", "patch/a"):
        (folder := tmp_path / last[:5]).mkdir()
        async with site_with(folder, top='scores = ["news2"]') as site:
            await site.admit()
            await site.operate(ON_PATCH, "A", since=60)
            parts = {"monitor/1": {"rr": 25}, "patch/a": {"spo2": 90}}
            for topic in sorted(parts, key=lambda topic: topic == last):
                site.measure(topic, **parts[topic])
            let_the_score_be_made(site)
            assert await scores(site) == [("A", 6)]
            await site.operate(ON_PATCH, "B", since=60)
            assert await scores(site) == [("held", 6)]


async def test_a_spot_check_under_the_wrong_wristband_stops_counting_for_the_score_once_corrected(tmp_path):
    async with site_with(tmp_path, top='scores = ["news2"]') as site:
        await site.admit()
        at = site.measure("trolley", patient="A", temp=34)
        let_the_score_be_made(site)
        await site.operate(device_subject("trolley"), "B", at, at + 1)
        site.measure("monitor/1", rr=22)
        let_the_score_be_made(site)
        assert await scores(site) == [("B", 3), ("A", 2)]


async def test_under_strict_a_monitor_that_names_its_patients_visit_is_scored(tmp_path):
    async with site_with(tmp_path, top='scores = ["news2"]', monitor='patient_check = "strict"') as site:
        await site.admit()
        site.measure("monitor/1", patient="V1", rr=25)
        let_the_score_be_made(site)
        assert await scores(site) == [("A", 3)]


async def test_a_monitor_that_names_another_patient_under_its_own_authority_adds_nothing_to_a_score(tmp_path):
    async with site_with(tmp_path, top='scores = ["news2"]') as site:
        await site.admit()
        await site.admit("B", "ICU^2", "V2", "AC2")
        site.measure("monitor/1", etco2=35)
        pipeline, wrong = site.daemon.pipeline, Readings({"rr": 25}, patient=[PatientId("B", "Hospital", "PI")])
        pipeline.handle(pipeline.devices["monitor-1"], wrong, site.daemon.clock.arrival())
        site.measure("trolley", patient="A", temp=35.5)
        let_the_score_be_made(site)
        assert await scores(site) == [("A", 1)]


async def test_a_strip_is_held_if_a_device_whose_wave_it_shows_was_on_another_patient(tmp_path):
    (tmp_path / "rules.toml").write_text('[rules.low]\nsteps = [{ when = "spo2 < 90", for = "3s" }]')
    wave = 'options.waveforms.II = { channel = "ecg_ii", rate_hz = 10, unit = "mV" }'
    to_engine = 'waveforms = true\nsend = ["events"]'
    async with site_with(tmp_path, top='rules = ["rules.toml"]', patch=wave, destination=to_engine) as site:
        await site.admit()
        await site.operate(ON_PATCH, "A", since=60)
        for _ in range(5):
            site.measure("patch/a", hr=70, II=[1] * 20)
            site.measure("monitor/1", spo2=85)
        site.daemon.pipeline.tick()
        assert [who for who, _ in await stored(site, lambda body: body.waves)] == ["A"]
        await site.operate(ON_PATCH, "B", since=60)
        assert [who for who, _ in await stored(site, lambda body: body.waves)] == ["held"]
