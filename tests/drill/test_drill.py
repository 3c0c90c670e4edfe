import pytest

from tests.drill.drill import Drill
from tests.drill.judge import Receipt, judge
from tests.support.hl7 import field, parse


@pytest.fixture(scope="module")
def drill(tmp_path_factory):
    return Drill(tmp_path_factory.mktemp("drill"), seed=1).run(kills=5)


def test_nothing_is_lost_or_altered_by_kills_restarts_and_bad_acks(drill):
    assert len(drill.blows) == 5 and len(drill.published) > 20
    assert judge(drill.published, drill.engine.receipts) == {}


def test_the_judge_finds_each_kind_of_fault(drill):
    payloads = list(dict.fromkeys(receipt.payload for receipt in drill.engine.receipts if receipt.stored))
    first = next(payload for payload in payloads if b"ORU^R01" in payload)  # it has a cuff result, with a mean of 90
    event = next(payload for payload in payloads if b"ORU^R40" in payload)
    rest = [payload for payload in payloads if payload != first]
    message = parse(first)
    renamed = first.replace(field(message.segment("MSH"), 10).encode(), b"ANOTHER")

    def verdict(*payloads, published=drill.published):
        return judge(published, [Receipt(payload, True) for payload in payloads])

    assert verdict(*rest) == {"missing": 1}
    assert judge(drill.published, [Receipt(p, stored=p != first) for p in payloads]) == {"missing": 1}
    assert verdict(*(payload for payload in payloads if payload != event)) == {"missing": 1}
    assert verdict(*rest, first) == {"out of order": 1}
    assert verdict(*payloads, renamed) == {"duplicate under a new id": 1}
    assert verdict(*payloads, first.replace(b"|GENERAL|", b"|OTHER|")) == {"other bytes under one id": 1}
    assert verdict(first.replace(b"|P0", b"|P9"), *rest) == {"altered": 1}
    assert verdict(first.replace(b"|90|", b"|91|"), *rest) == {"altered": 1}
    assert verdict(*payloads, published=drill.published[:-1])["invented"]
