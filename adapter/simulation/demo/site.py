"""The demo's configuration file: an ordinary one, read as `vitalgate run` reads it."""

import socket
from pathlib import Path

from adapter.core.times import MINUTE, SECOND
from adapter.service.site import Site, load_site
from adapter.simulation.demo.beds import TOPIC, Beds
from adapter.simulation.demo.hospital import EHR, ENGINE, Hospital

PATIENTS = {"ICU^07": "DEMO-07", "ICU^08": "DEMO-08", "ICU^09": "DEMO-09"}
PATIENT_SYSTEM = "urn:oid:2.999.1"


def write_site(folder: Path, beds: Beds, hospital: Hospital, interval_ms: int) -> Site:
    file = folder / "vitalgate.toml"
    file.write_text(f"""\
state_dir = "state"
facility = "DEMO"
timezone = "UTC"
rules = ["adult"]

[devices.oximeter]
driver = "masimo-ascii"
url = "{beds.oximeter_port}"
bed = "ICU^07"
clock = "device"     # so that it can be played faster than live
silent_after = "0s"  # or slower

[devices.monitor]
driver = "json"
url = "{beds.broker_url}"
topic = "{TOPIC}"
bed = "ICU^08"
silent_after = "0s"
{_ventilator(beds.ventilator_port) if beds.ventilator_port else ""}
[destinations.{ENGINE}]
format = "hl7-pcd"
url = "{hospital.engine.url}"
min_interval = "{interval_ms // SECOND}s"
retry.max_wait = "1s"
production = false

[destinations.{EHR}]
format = "fhir"
url = "{hospital.ehr.url}"
patient_system = "{PATIENT_SYSTEM}"
min_interval = "{min(3 * interval_ms, MINUTE) // SECOND}s"
production = false

[web]
listen = "127.0.0.1:{_free_port()}"
""")
    return load_site(file)


def _ventilator(port: str) -> str:
    return f"""
[devices.ventilator]
driver = "puritan-bennett"
url = "{port}"
bed = "ICU^09"
"""


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
