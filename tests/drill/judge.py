"""The verdict, from what was published and what the engine saw. It never asks the daemon."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from tests.support.hl7 import field, parse, readings

MDC = {"hr": "147842", "spo2": "150456", "nibp_sys": "150021", "nibp_dia": "150022", "nibp_mean": "150023"}
FAST = 140


class Receipt(NamedTuple):
    payload: bytes
    stored: bool


class Reading(NamedTuple):
    bed: str
    time_ms: int
    patient: str
    values: dict
    phase: str = ""
    """Empty for vitals."""


def events_of(published):
    """What the drill's one rule must say: a start when the heart rate goes over the limit, an end when it is back."""
    fast_beds = set()
    for reading in published:
        is_fast = reading.values["hr"] > FAST
        if is_fast != (reading.bed in fast_beds):
            fast_beds ^= {reading.bed}
            yield reading._replace(values={"hr": reading.values["hr"]}, phase="start" if is_fast else "end")


def judge(published, receipts):
    """How often each promise was broken. Empty if none was."""
    due = {(each.bed, each.time_ms, each.phase): each for each in (*published, *events_of(published))}
    faults, bytes_of, id_of, stored, latest_ms = Counter(), {}, {}, set(), {}
    for payload, is_stored in receipts:
        message = parse(payload)
        message_id, reading = field(message.segment("MSH"), 10), _reading(message)
        key, line = (reading.bed, reading.time_ms, reading.phase), (reading.bed, bool(reading.phase))
        faults["other bytes under one id"] += bytes_of.setdefault(message_id, payload) != payload
        faults["duplicate under a new id"] += id_of.setdefault(key, message_id) != message_id
        if key not in due:
            faults["invented"] += 1
        elif reading != due[key]._replace(values={MDC[name]: value for name, value in due[key].values.items()}):
            faults["altered"] += 1
        if is_stored and key not in stored:
            stored.add(key)
            faults["out of order"] += reading.time_ms < latest_ms.get(line, 0)
            latest_ms[line] = reading.time_ms
    faults["missing"] = len(due.keys() - stored)
    return dict(+faults)


def _reading(message):
    rows = message.segments("OBX")
    (measured,) = {field(row, 14) for row in rows} - {""}
    phase = "".join(field(row, 5) for row in rows if "MDC_ATTR_EVENT_PHASE" in field(row, 3))
    time = datetime.strptime(measured, "%Y%m%d%H%M%S.%f%z" if "." in measured else "%Y%m%d%H%M%S%z")
    patient = field(message.segment("PID"), 3).split("^")[0]
    return Reading(field(message.segment("PV1"), 3), round(time.timestamp() * 1000), patient, readings(message), phase)
