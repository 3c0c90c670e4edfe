"""/metrics, /healthz and the journal, and the rules and manual that name their parts."""

import re

import yaml

from tests.service.web.ward import fetch
from tests.support.needs import ROOT
from tests.support.waiting import free_port, wait_for

MANUAL = (ROOT / "docs/monitoring.md").read_text()


def test_metrics_and_healthz_follow_an_outage(ward):
    ward.start().publish(hr=72, spo2=250)
    ward.wait_until_well()
    assert fetch(ward.url + "healthz")[::2] == (200, "OK: every device is live, and no data is at risk\n")
    well = {
        "problems": 0,
        "flowing": 1,
        "device_live 07-monitor": 1,
        "device_samples_total 07-monitor": 1,
        "device_errors_total 07-monitor": 1,
        "destination_up engine": 1,
        "destination_queued_messages engine": 0,
        "destination_acknowledged_total engine": 1,
        f"broker_up 127.0.0.1:{ward.broker.port}": 1,
        "store_budget_bytes": 2e9,
    }
    assert well.items() <= ward.metrics().items()

    ward.engine.stop()
    ward.publish(hr=73)
    down = {"problems": 1, "flowing": 0, "destination_up engine": 0, "destination_queued_messages engine": 1}
    wait_for(lambda: down.items() <= ward.metrics().items())
    assert fetch(ward.url + "healthz")[0] == 503


def test_the_alert_rules_and_the_manual_name_what_exists(ward):
    ward.start(more=f'[patients]\nadt_listen = "127.0.0.1:{free_port()}"').publish(hr=72)
    families = [family for family in ward.families() if family.name.startswith("vitalgate_")]
    labels = {f.name + "_total" * (f.type == "counter"): {k for s in f.samples for k in s.labels} for f in families}
    (group,) = yaml.safe_load((ROOT / "systemd/prometheus-alerts.yml").read_text())["groups"]
    assert len(group["rules"]) > 5
    for rule in group["rules"]:
        named = re.findall(r"vitalgate_\w+", rule["expr"])
        assert set(named) <= labels.keys(), rule["alert"]
        quoted = set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]))
        assert quoted <= {"instance"}.union(*(labels[name] for name in named)), rule["alert"]

    rows = re.findall(r"^\| `(vitalgate_\w*)` \|[^|]*\|(.*)", MANUAL, re.MULTILINE)
    assert {prefix + name for prefix, names in rows for name in re.findall(r"`(\w+)`", names)} == labels.keys()
    report = ward.vitalgate.status()
    parts = (report, report["store"], report["adt"], report["devices"]["07-monitor"], report["destinations"]["engine"])
    assert {key for part in parts for key in part} - set(re.findall(r"`(\w+)`", MANUAL)) == set()


def test_the_journal_gets_one_line_with_a_level_for_each_change_of_state(ward):
    vitalgate = ward.start(env={"JOURNAL_STREAM": "1:1"}).vitalgate
    broker = f"broker 127.0.0.1:{ward.broker.port}"

    def logged(text, times=1):
        wait_for(lambda: vitalgate.log.count(text) == times)

    ward.publish(hr=60)
    logged("device 07-monitor: live")
    ward.wait_until_well()
    before = vitalgate.log

    ward.engine.answer = "hang-up"
    for hr in range(61, 70):
        ward.publish(hr=hr)
    wait_for(lambda: len(ward.engine.messages) > 4)  # so it has tried again and again
    ward.engine.answer = "AA"
    ward.wait_until_well()
    ward.broker.stop()
    logged(f"{broker}: down")
    ward.broker.start()
    logged("device 07-monitor: live", 2)

    assert before.startswith("<6>INFO ")
    assert "started with 1 device entry and 1 destination\n" in before
    lines = [line for line in vitalgate.log.removeprefix(before).splitlines() if "forgot the session" not in line]
    assert [re.sub(r"down: .+", "down", line) for line in lines] == [
        "<4>WARNING destination engine is down",
        "<6>INFO destination engine is up",
        f"<4>WARNING {broker}: down",
        f"<6>INFO {broker}: connected",
        "<6>INFO device 07-monitor: live",
    ]
