"""Events about the equipment, and deadlines in silence."""

from adapter.driver import Alarm, Alarms, Readings
from adapter.pipeline.progress import BUSY_EVERY_MS
from adapter.service.daemon import TICK_S
from adapter.store import rule_progress
from tests.pipeline.rig import Box

UNCHECKED = """
[rules.unchecked]
alert_on = "timeout"
steps = [{ when = "abp_mean < 65" }, { when = "nibp_mean > 0", within = "20s" }]
"""


def test_silence_is_reported_as_missing_and_is_no_low_reading(tmp_path):
    box = Box(tmp_path, top='rules = ["adult"]')
    box.stream(1, spo2=85)
    box.wait(59)
    box.stream(1, spo2=85)
    assert box.story("device-silent") == [("start", 31), ("end", 60)]
    assert [event.technical for event in box.events] == [True, True]
    assert len({event.alert_id for event in box.events}) == 1


def test_a_device_is_not_silent_while_its_broker_is_away(tmp_path):
    box = Box(tmp_path)
    box.stream(1, hr=70)
    box.is_waiting = True
    box.wait(600)
    assert not box.events


def test_a_signal_is_lost_after_half_a_minute_without_a_value(tmp_path):
    box = Box(tmp_path)
    box.stream(5, hr=70, spo2=97, etco2=None)
    box.stream(40, hr=70, spo2=None, etco2=None)
    box.stream(1, hr=70, spo2=97, etco2=None)
    assert box.story("signal-lost") == [("start", 34), ("end", 45)]
    assert {(event.channel, event.technical) for event in box.events} == {("spo2", True)}


def test_a_devices_alarm_has_one_start_and_one_end(tmp_path):
    box = Box(tmp_path)
    apnoea, probe = Alarm("1", "Apnoea", "high"), Alarm("2", "Probe off", "low", technical=True)
    for active in ([apnoea], [apnoea, probe], [apnoea, probe], []):
        box.report(Alarms(active))
        box.wait(1)
    told = [(event.text, event.phase, event.technical) for event in box.events]
    assert told == [(a.text, phase, a.technical) for phase in ("start", "end") for a in (apnoea, probe)]


def test_a_devices_alarm_escalates_when_its_priority_rises(tmp_path):
    box = Box(tmp_path)
    for priority in ("low", "medium", "medium", "low", "high"):
        box.report(Alarms([Alarm("1", f"SpO2 {priority}", priority)]))
    told = [(event.phase, event.priority, event.text) for event in box.events]
    assert told == [("start", "low", "SpO2 low"), *(("escalate", it, f"SpO2 {it}") for it in ("medium", "high"))]
    assert len({event.alert_id for event in box.events}) == 1
    assert len({(event.phase, event.time_ms) for event in box.events}) == 3


def test_the_alarms_of_a_device_in_demo_mode_are_not_passed_on(tmp_path):
    box = Box(tmp_path)
    box.report(Readings({"hr": 30}, demo=True))
    box.report(Alarms([Alarm("1", "Bradycardia")]))
    assert not box.events


def test_a_chain_times_out_in_silence_but_waits_for_a_broker_that_is_away(tmp_path):
    (tmp_path / "rules.toml").write_text(UNCHECKED)
    silent, away = (Box(tmp_path, top='rules = ["rules.toml"]') for _ in range(2))
    for box in (silent, away):
        box.stream(1, abp_mean=55)
        box.is_waiting = box is away
        box.wait(22)
    away.send(10, waited=True, nibp_mean=70)
    away.is_waiting = False
    away.wait(20)
    assert (silent.story("unchecked"), away.story("unchecked")) == ([("start", 20)], [])


def test_a_destination_can_leave_out_technical_events(tmp_path):
    box = Box(tmp_path, top='rules = ["adult"]', destination='send = ["events"]')
    box.stream(16, spo2=85)
    box.wait(60)
    assert ([event.name for event in box.events], box.vitals) == (["desaturation"], [])


def test_the_parts_of_a_tick_reach_every_bed_of_a_large_ward(tmp_path):
    (tmp_path / "rules.toml").write_text(UNCHECKED)
    box = Box(tmp_path, top='rules = ["rules.toml"]')
    pipeline, beds, saved = box.pipeline, {f"ICU^{number}" for number in range(250)}, set()
    box.write = lambda function, *args: saved.update(args[0] if function is rule_progress.save else ())
    for bed in beds:
        box.device = pipeline.add_device(bed, "monitor", bed, box.device.config, box)
        box.send(abp_mean=50)
    box.now += 60
    assert pipeline.tick_parts > 1
    for part in range(pipeline.tick_parts):
        pipeline.tick(part, pipeline.tick_parts)
    for name in ("unchecked", "device-silent"):
        assert sorted(event.bed for event in box.events if event.name == name and event.phase == "start") == sorted(
            beds
        )
    for _ in range(round(BUSY_EVERY_MS / 1000 / TICK_S) - 1):
        for part in range(pipeline.tick_parts):
            pipeline.tick(part, pipeline.tick_parts)
    assert saved == beds
