"""The verdict, from what was published and what the receivers saw. It never asks the daemon."""

import re
from collections import Counter
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from tests.support.hl7 import field, parse, readings

MDC = {"hr": "147842", "spo2": "150456", "nibp_sys": "150021", "nibp_dia": "150022", "nibp_mean": "150023"}
MDC["pulse"] = "149530"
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


def judge(published, receipts, beds_with_holds=()):
    """How often each promise was broken. Empty if none was. A reading that was held may arrive after later ones."""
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
            faults["out of order"] += reading.time_ms < latest_ms.get(line, 0) and reading.bed not in beds_with_holds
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


def split_off(bed, receipts):
    """The receipts that are not about this bed, and those that are."""
    is_about = re.compile(rb"\rPV1\|[^|]*\|[^|]*\|%s[|\r]" % re.escape(bed.encode())).search
    return [it for it in receipts if not is_about(it.payload)], [it for it in receipts if is_about(it.payload)]


def serial_readings(receipts):
    """The readings that the engine stored, each once, in order of arrival."""
    return [_reading(parse(payload)) for payload in dict.fromkeys(it.payload for it in receipts if it.stored)]


def judge_serial(written, patient, readings):
    """A serial line promises less: a line may be lost, but none is invented, altered, doubled or out of order."""
    numbers = {_frozen({MDC[name]: value for name, value in line.items()}): n for n, line in enumerate(written)}
    arrived = [numbers.get(_frozen(reading.values)) for reading in readings]
    known = [number for number in arrived if number is not None]
    faults = Counter(
        {
            "invented or altered": len(arrived) - len(known) + sum(it.patient != patient for it in readings),
            "doubled or out of order": sum(first >= second for first, second in pairwise(known)),
            "nothing arrived": int(not known),
        }
    )
    return dict(+faults)


def as_coded(readings):
    return [it._replace(values={MDC[name]: value for name, value in it.values.items()}) for it in readings]


def judge_fhir(coded_readings, observations):
    """The server must hold each value once, under its patient and time, and nothing else."""
    due = Counter((it.patient, it.time_ms, *value) for it in coded_readings for value in it.values.items())
    found = Counter(
        (
            observation["subject"]["reference"].removeprefix("Patient/"),
            round(datetime.fromisoformat(observation["effectiveDateTime"]).timestamp() * 1000),
            next((coding["code"] for coding in part["code"]["coding"] if coding["code"] in MDC.values()), None),
            part["valueQuantity"]["value"],
        )
        for observation in observations
        for part in (observation, *observation.get("component", ()))
        if "valueQuantity" in part
    )
    extra = found - due
    faults = {"missing": (due - found).total(), "stored twice": sum(n for key, n in extra.items() if key in due)}
    return dict(+Counter(faults | {"invented or altered": extra.total() - faults["stored twice"]}))


def _frozen(values):
    return frozenset(values.items())
