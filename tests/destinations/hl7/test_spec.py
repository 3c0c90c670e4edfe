import pytest

from adapter.destinations.hl7.spec import columns, describe
from tests.destinations.hl7.samples import destination, encode, observe, vitals
from tests.support.hl7 import field, parse


def table(text):
    return dict(line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|"))


def test_the_default_specification():
    rows = table(describe(destination(), "GENERAL"))
    assert rows["MSH-9"] == "message type: `ORU^R01^ORU_R01`; for events `ORU^R40^ORU_R40`"
    assert rows["PID-3"].startswith("`<id>^^^GENERAL^<type>`")
    assert (rows["TLS"], rows["MSH-5"]) == ("none", "receiving application: empty")
    assert not {"PID-7", "PV1-19", "OBX-15"} & rows.keys()


def test_the_specification_follows_the_settings():
    settings = destination(
        format="hl7-oru",
        version="2.3",
        url="mllps://engine.example:6661",
        patient_details=["visit"],
        settled_by="application",
        connect_per_message=True,
        ack_timeout="5s",
    )
    rows = table(describe(settings, "A|`B`"))
    assert rows["Direction"] == "vitalgate connects to `engine.example`, TCP port 6661"
    assert (rows["Connection"], rows["`CA`"]) == ("one for each message", "waits for the application ACK")
    assert (rows["MSH-4"], rows["PV1-19"]) == ("sending facility: ``` A\\F\\`B` ```", "`<visit number>`")
    assert any(key.startswith("No ACK within 5 s") for key in rows)
    assert not {"OBX-4", "OBX-18"} & rows.keys()


@pytest.mark.parametrize("name", ["hl7-pcd", "hl7-oru"])
def test_the_columns_are_what_is_sent(name):
    [seen] = observe(temp=37)
    row = parse(encode(vitals([seen]), format=name))[-1]
    assert columns(destination(format=name), seen) == {"OBX-3": field(row, 3), "OBX-6": field(row, 6)}
