import re

import pytest

from tests.drill.drill import Drill
from tests.drill.judge import Receipt, as_coded, judge, judge_fhir, judge_serial, serial_readings, split_off
from tests.drill.ward import BUSY_BEDS
from tests.support.hl7 import field, parse


@pytest.fixture(scope="module")
def drill(tmp_path_factory):
    return Drill(tmp_path_factory.mktemp("drill"), seed=1).run(kills=6)


def test_nothing_is_lost_or_altered_by_kills_restarts_and_bad_acks(drill):
    assert len(drill.blows) == 6 and len(drill.beds.published) > 20 and drill.monitor.published and drill.feed.moves
    assert drill.verdict() == {}


def test_the_judge_finds_each_kind_of_fault(drill):
    receipts, _ = split_off("ICU^07", drill.engine.receipts)
    payloads = list(dict.fromkeys(receipt.payload for receipt in receipts if receipt.stored))
    first = next(it for it in payloads if b"150023" in it and re.search(rb"\|ICU\^0[1-4]", it))  # a cuff's mean is 90
    event = next(payload for payload in payloads if b"ORU^R40" in payload)
    rest = [payload for payload in payloads if payload != first]
    message, with_holds = parse(first), [f"ICU^{bed}" for bed in BUSY_BEDS]
    renamed = first.replace(field(message.segment("MSH"), 10).encode(), b"ANOTHER")

    def verdict(*payloads, published=drill.published):
        return judge(published, [Receipt(payload, True) for payload in payloads], with_holds)

    assert verdict(*rest) == {"missing": 1}
    assert judge(drill.published, [Receipt(p, stored=p != first) for p in payloads], with_holds) == {"missing": 1}
    assert verdict(*(payload for payload in payloads if payload != event)) == {"missing": 1}
    assert verdict(*rest, first) == {"out of order": 1}
    assert verdict(*payloads, renamed) == {"duplicate under a new id": 1}
    assert verdict(*payloads, first.replace(b"|GENERAL|", b"|OTHER|")) == {"other bytes under one id": 1}
    assert verdict(*(it.replace(b"|P0", b"|P9") if it == first else it for it in payloads)) == {"altered": 1}
    assert verdict(*(it.replace(b"|90|", b"|91|") if it == first else it for it in payloads)) == {"altered": 1}
    assert verdict(*payloads, published=drill.published[:-1])["invented"]


def test_the_judge_finds_each_fault_of_fhir_and_of_the_serial_line(drill):
    lines = serial_readings(split_off("ICU^07", drill.engine.receipts)[1])
    due, stored = as_coded(drill.published) + lines, drill.fhir["single"].observations
    one = next(it for it in stored if "valueQuantity" in it)
    rest, misfiled = [it for it in stored if it is not one], one | {"subject": {"reference": "Patient/X"}}
    assert judge_fhir(due, rest) == {"missing": 1}
    assert judge_fhir(due, [*stored, one]) == {"stored twice": 1}
    assert judge_fhir(due, [*rest, misfiled]) == {"missing": 1, "invented or altered": 1}
    assert judge_serial(drill.serial.written, "P07", lines + lines[-1:]) == {"doubled or out of order": 1}
    assert judge_serial(drill.serial.written, "P07", [*lines, lines[0]._replace(values={})]) == {
        "invented or altered": 1
    }
