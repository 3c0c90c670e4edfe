"""Turns an IHE PCIM report, which says that a device was put on a patient or taken off, into a movement."""

from collections.abc import Callable, Sequence

from adapter.core.times import FOREVER
from adapter.hl7.message import Message
from adapter.hl7.segment import Hl7Error, Segment
from adapter.patients.associations import CORRECTED, DELETED, FINAL, UNVALIDATED, WRONG
from adapter.patients.fields import Fields
from adapter.patients.model import Kind, Movement
from adapter.patients.subjects import device_subject

_ASSOCIATION_REPORT = "69136"
_KINDS = {"198332": Kind.ASSOCIATE, "198334": Kind.DISASSOCIATE}

FindDevice = Callable[[Sequence[str]], Sequence[str]]
"""Takes all the ids that a report gives for a device. Gives the names of those of our devices that it could be."""


def is_pcim(message: Message) -> bool:
    return message.header.text(9).upper() == "ORU" and message.first("OBR").text(4) == _ASSOCIATION_REPORT


def subjects_named(message: Message, find_device: FindDevice) -> list[str]:
    """The keys of the devices that the report could be about; none if its device is not ours."""
    ids = [text for repeat in _participant(message, "EQUIP").repeats(10) for n in (1, 3) if (text := repeat.text(n))]
    return [device_subject(name) for name in find_device(ids)] if ids else []


def movement(fields: Fields, subjects: list[str]) -> Movement:
    if len(subjects) > 1:
        raise Hl7Error("PRT-10 fits more than one of our devices; send the whole name")
    message = fields.message
    order, equipment = message.first("OBR"), _participant(message, "EQUIP")
    event = next((obx for obx in message.all("OBX") if obx.text(5) in _KINDS), None)
    if not event:
        raise Hl7Error("no OBX-5 says that the device was associated or disassociated")
    kind, status = _KINDS[event.text(5)], event.text(11).upper()
    if status not in (UNVALIDATED, FINAL, CORRECTED, DELETED, WRONG):
        raise Hl7Error("OBX-11 is none of R, F, C, D and W")
    start_ms, end_ms = fields.time(equipment, 11), fields.time(equipment, 12)
    if start_ms and end_ms and end_ms < start_ms:
        raise Hl7Error("PRT-12 lies before PRT-11")
    at_ms = start_ms if kind == Kind.ASSOCIATE else end_ms or start_ms
    return Movement(
        *(kind, "".join(subjects), fields.patient(message.first("PID"), message.first("PV1"))),
        at_ms or fields.first_time(("OBR", 7), ("MSH", 7)),
        fields.now_ms,
        fields.issued_ms(fields.now_ms),
        until_ms=end_ms if end_ms and kind == Kind.ASSOCIATE else FOREVER,
        user=(_participant(message, "RO") or _participant(message, "AUT")).text(5, 1, 1),
        control_id=message.header.field(10),
        reference=order.text(29, 2, 1) or order.text(3),
        status=status,
        time_is_assumed=not at_ms,
    )


def _participant(message: Message, role: str) -> Segment:
    return next((prt for prt in message.all("PRT") if prt.text(4).upper() == role), Segment())
