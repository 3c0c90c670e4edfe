"""One bed's own view in Chromium, and the tiles of devices that follow patients."""

import json
import time
from urllib.parse import urlencode

from adapter.patients.subjects import patient_subject
from tests.service.web.browser import LAPTOP, PHONE, Page, bed
from tests.service.web.ward import EVERY_SAMPLE, fetch
from tests.support.waiting import free_port, wait_for

RULES = '[rules.fast]\ntext = "Fast"\nsteps = [{ when = "hr > 150" }]\nends = { when = "hr < 100" }'
NORMAL = {"hr": 72, "spo2": 97, "rr": 14, "nibp_sys": 120, "nibp_dia": 80, "temp": 36.8, "acvpu": "A", "oxygen": "air"}
ILL = NORMAL | {"hr": 135, "spo2": 90, "rr": 26}  # three points each


def entry(ward, name, settings):
    return f'[devices.{name}]\ndriver = "json"\nurl = "{ward.broker.url}"\ntopic = "{name}"\n{settings}\n'


def send(ward, device, *payloads):
    before = ward.vitalgate.device(device)["samples"]
    ward.broker.publish(device, *payloads)
    wait_for(lambda: ward.vitalgate.device(device)["samples"] > before)


def test_it_shows_devices_channels_the_score_events_with_strips_and_each_destinations_outcome(ward, browser):
    (ward.vitalgate.folder / "rules.toml").write_text(RULES)
    ecg = entry(ward, "ecg", 'bed = "ICU^07"\noptions.waveforms.II = { channel = "ecg_ii", rate_hz = 4, unit = "mV" }')
    dead = f'[destinations.research]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:{free_port()}"\n'
    settings = {"destination": EVERY_SAMPLE + "waveforms = true\nretry.attempts = 1", "more": ecg + dead}
    vitalgate = ward.start(top='rules = ["rules.toml"]\nscores = ["news2"]', **settings).vitalgate
    vitalgate.run("patient", "assign", "ICU^07", "MRN4711", "--since", "1m ago")
    ward.publish(**NORMAL | {"rr": 22, "pi": 2.5})
    send(ward, "ecg", {"time": time.time() - 2, "II": [0, 1.25, None, -0.5, 0, 0], "st_ii": 0.1})
    ward.publish(hr=160)
    wait_for(lambda: any("MDC_ECG_ELEC_POTL_II" in str(message) for message in ward.engine.accepted))
    wait_for(lambda: not vitalgate.destination()["queued"])
    ward.engine.answer = "AE"
    ward.publish(hr=161)
    wait_for(lambda: vitalgate.destination()["parked"])

    page = Page(browser, ward.url, LAPTOP).load("?bed=ICU^07")
    assert page.text(".device h3").split() == ["07-monitor", "ecg"]
    labels = page.text(".device:has([data-name=hr]) .label").split("\n")
    assert labels[:5] == ["Heart rate", "SpO2", "Respiratory rate", "Cuff blood pressure", "Body temperature"]
    assert "Perfusion index" in labels
    assert len(page.each(".device svg", "0")) == 7  # each number has a trend
    assert "2, low risk" in page.text(".score")
    event = " ".join(page.text(".episode:has(details) tr").split())
    assert event.endswith("Started HR 160 /min engine: accepted research: queued")
    wait_for(lambda: page.text(".wave .label") == "ECG lead II (mV)")
    assert page.text(".wave .scale").split() == ["1.25", "-0.5"]
    assert page.each(".wave .line", "it.getAttribute('d').split('M').length - 1") == [2]  # around the gap
    (refused,) = (row for row in page.each("#records tr", "it.innerText") if "161" in row)
    assert f"engine: parked (127.0.0.1:{ward.engine.port} answered AE" in refused
    assert "MRN4711" not in browser.page_source
    for size in (LAPTOP, PHONE):
        page.resize(size)
        assert not page.scrolls_sideways()
        assert page.accessibility_faults() == []

    started_ms = json.loads(fetch(ward.url + "bed.json?bed=ICU^07")[2])["bed"]["episodes"][0]["events"][0]["time_ms"]
    strip = ward.url + "strip.json?" + urlencode({"bed": "ICU^07", "rule": "fast", "time_ms": started_ms})
    vitalgate.stop()
    vitalgate.start().wait_until_subscribed()
    wait_for(lambda: vitalgate.log.count("status page: ") == 2)
    assert fetch(strip)[0] == 200

    vitalgate.run("patient", "assign", "ICU^07", "MRN4712")
    ward.publish(hr=64)
    wait_for(lambda: page.text("#records .value").split()[-1:] == ["64"])
    assert page.text(".device .value") == "64"
    assert "Fast" not in page.text("main")
    assert fetch(strip)[0] == 404


def test_a_trolley_leaves_each_check_at_its_patients_bed_and_names_nobody(ward, browser):
    trolley = entry(ward, "trolley", 'patient_from = "reading"\noptions = { patient_key = "mrn", spot = true }')
    vitalgate = ward.start(top='scores = ["news2"]', more=trolley + '[patients]\nbeds = ["4W^*"]').vitalgate
    patients = {"MRN4711": ILL, "MRN4712": NORMAL | {"hr": 73}, "MRN4713": ILL | {"hr": 136}, "MRN4714": NORMAL}
    vitalgate.run("patient", "assign", "4W^1", "MRN4711")
    vitalgate.run("patient", "assign", "4W^2", "MRN4712")
    del patients["MRN4712"]["temp"]  # so its score is still due when the trolley moves on
    send(ward, "trolley", [{"mrn": mrn, **values} for mrn, values in patients.items()])
    wait_for(lambda: "news2" in ward.readings("4W^2") and "trolley" in ward.tiles())

    page = Page(browser, ward.url)
    (without_bed,) = (name for name in ward.tiles() if name.startswith("trolley at "))
    shown = {"4W^1": ["9", "135"], "4W^2": ["≥0", "73"], without_bed: ["9", "136"], "trolley": ["0", "72"]}
    assert {name: page.text(f"{bed(name)} .value").split()[:2] for name in shown} == shown
    assert page.text(f"{bed('4W^1')} .event") == "!!! NEWS2 9, high risk"
    assert not any(page.struck("#beds"))
    assert page.accessibility_faults() == []

    served = [fetch(ward.url + "page.json")[2]]
    for name, (_, rate) in shown.items():
        query = "?" + urlencode({"bed": name})
        assert set(page.load(query).text("#records [data-name=hr] .value").split()) == {rate}
        served.append(fetch(f"{ward.url}bed.json{query}")[2])
    secrets = [word for mrn in patients for word in (mrn, patient_subject(mrn).split()[-1])]
    assert [word for word in secrets if word in "".join(served)] == []


def test_a_wearable_joins_the_tile_of_its_patients_bed_and_of_no_other(ward, browser):
    vitalgate = ward.start(more=entry(ward, "patch", 'patient_from = "association"\nbed = "ICU^07"')).vitalgate
    vitalgate.run("patient", "assign", "ICU^07", "MRN4711")
    ward.publish(hr=72)
    vitalgate.run("patient", "attach", "patch", "MRN4712")
    send(ward, "patch", {"rr": 30})
    page = Page(browser, ward.url)
    assert page.text(f"{bed('ICU^07')} .value") == "72"
    assert (page.text(f"{bed('patch')} .value"), page.text(f"{bed('patch')} header .label")) == ("30", "no bed")

    vitalgate.run("patient", "attach", "patch", "MRN4711")
    send(ward, "patch", {"spo2": 96})
    wait_for(lambda: page.text(".bed :is(h2, .value)").split() == ["ICU^07", "72", "96"])
