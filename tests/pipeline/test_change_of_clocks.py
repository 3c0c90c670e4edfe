"""A device that sends local times without an offset, on the night when Berlin's 02:00 to 03:00 comes twice."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.patients.rig import pid, pv1, site_with
from tests.pipeline.rig import Box

MIDNIGHT = int(datetime(2026, 10, 25, tzinfo=UTC).timestamp())
"""02:00 summer time. An hour later it is 02:00 winter time."""


def local(minute):
    return datetime.fromtimestamp(MIDNIGHT + 60 * minute, ZoneInfo("Europe/Berlin")).replace(tzinfo=None).isoformat()


def berlin(folder):
    return Box(folder, top='timezone = "Europe/Berlin"', start=MIDNIGHT)


@pytest.mark.parametrize("waited", [True, False], ids=["from a broker", "from the device's memory"])
@pytest.mark.parametrize(("down", "up"), [(39, 135), (39, 75), (5, 110), (-20, 200), (70, 130)])
def test_a_backlog_keeps_its_times_across_a_restart(tmp_path, down, up, waited):
    box = berlin(tmp_path)
    for minute in range(-30, down + 1):
        box.now = 60 * minute
        box.send(local(minute), hr=70)
    box.now = 60 * up
    box.restart(clock=box.device.intake.clock.dump())
    for minute in range(down + 1, up):
        box.send(local(minute), waited=waited, hr=70)
    assert box.times == [60 * minute for minute in range(-30, up)]
    assert box.faults == {}


def test_a_time_that_nothing_settles_is_marked_with_its_other_meaning(tmp_path):
    box = berlin(tmp_path)
    box.now = 60 * 200
    box.send(local(90), waited=True, hr=70)
    assert (box.times, box.last_body.other_ms) == ([60 * 30], (MIDNIGHT + 60 * 90) * 1000)


def test_a_clock_known_to_be_wrong_is_not_believed_after_a_restart(tmp_path):
    box = berlin(tmp_path)
    box.stream(70, skew=-600, hr=70)
    box.restart(clock=box.device.intake.clock.dump())
    box.stream(1, skew=-600, hr=71)
    assert box.vitals[-1] == (70, {"hr": 71})


@pytest.mark.parametrize(("changes_hands", "expected"), [(True, "held"), (False, "A")])
async def test_an_ambiguous_time_is_held_only_across_a_change_of_patient(tmp_path, changes_hands, expected):
    async with site_with(tmp_path, top='timezone = "Europe/Berlin"') as site:
        site.now = MIDNIGHT - site.daemon.clock.wall_ms() // 1000 - 120
        await site.adt("A01", pid("A"), pv1("ICU^1"))
        site.now += 3600
        await site.adt("A01", pid("B"), pv1("ICU^1" if changes_hands else "ICU^2"))
        site.now += 7200
        site.measure("monitor/1", at=0, time=local(30), hr=70)
        assert await site.query("SELECT iif(hold = '', patient_id, 'held') FROM records") == [(expected,)]


async def test_the_hour_that_a_device_is_in_is_stored_with_its_readings_so_that_it_survives_a_crash(tmp_path):
    async with site_with(tmp_path, top='timezone = "Europe/Berlin"') as site:
        site.now = MIDNIGHT - site.daemon.clock.wall_ms() // 1000 + 200 * 60
        for minute in range(-1, 100):
            site.measure("monitor/1", at=0, time=local(minute), hr=70)
        ((saved,),) = await site.query("SELECT clock FROM devices WHERE name = 'monitor-1'")
    box = berlin(tmp_path)
    box.now = 60 * 200
    box.restart(clock=saved)
    box.send(local(100), waited=True, hr=70)
    assert (box.times, box.last_body.other_ms) == ([60 * 100], None)
