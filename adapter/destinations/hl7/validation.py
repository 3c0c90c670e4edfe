"""Validates a message: hl7apy's strict check, and the few checks that it lacks."""

import re

from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.exceptions import HL7apyException
from hl7apy.parser import parse_message

from adapter.destinations.hl7.field_settings import SEGMENTS, Z_SEGMENT
from adapter.destinations.hl7.settings import CODECS, NAME_LENGTH
from adapter.hl7.syntax import fields_of, segment

_TIME = r"\d{12}(\d\d(\.\d{1,4})?)?([+-]\d{4})?"
_NUMBER = r"([+-]?\d+(\.\d+)?)?"
_FIELD_RULES = {
    ("MSH", 7): (_TIME, "a time"),
    ("MSH", 10): (r".{1,20}", "an id of up to 20 characters"),
    ("OBR", 7): (_TIME, "a time"),
    ("OBX", 11): (r"[RPFXW]", "a result status"),
    ("OBX", 14): (f"({_TIME})?", "a time"),
}
_SITE_NAMES = {("MSH", 3), ("MSH", 4), ("MSH", 5), ("MSH", 6), ("PID", 3), ("PV1", 3), ("OBR", 2), ("OBR", 3)}
"""Fields with names that the site chooses. The receiver decides how long they may be, so `check` only warns."""


def validate(payload: bytes) -> None:
    """Check a message against its HL7 version. Raises ValueError with the first complaint."""
    text = _decode(payload)
    if re.search(r"[\0-\x0c\x0e-\x1f]", text):
        raise ValueError("the message holds a control character")
    standard = [fields_of(line) for line in text.removesuffix("\r").split("\r") if not Z_SEGMENT.fullmatch(line[:3])]
    for fields in standard:
        _check_fields(fields)
    try:
        # hl7apy does not know ORU_R40, whose segments are those of ORU_R01.
        known = "\r".join(map(_with_short_names, standard)).replace("|ORU^R40^ORU_R40|", "|ORU^R40^ORU_R01|", 1)
        parse_message(known, validation_level=VALIDATION_LEVEL.STRICT, find_groups=True).validate()
    except (HL7apyException, ValueError) as error:
        raise ValueError(f"hl7apy: {error}") from None


def _decode(payload: bytes) -> str:
    charset = fields_of(payload.partition(b"\r")[0].decode("latin-1")).get(18) or "ASCII"
    try:
        return payload.decode(CODECS[charset])
    except (KeyError, UnicodeDecodeError):
        raise ValueError(f"the bytes are not what MSH-18 says: {charset!r}") from None


def _check_fields(fields: dict[int, str]) -> None:
    if fields[0] not in SEGMENTS:  # hl7apy skips one that it does not know
        raise ValueError(f"a segment is not one of {', '.join(SEGMENTS)}")
    rules = _FIELD_RULES | ({("OBX", 5): (_NUMBER, "a plain decimal")} if fields.get(2) == "NM" else {})
    for (name, number), (pattern, meaning) in rules.items():
        if name == fields[0] and not re.fullmatch(pattern, fields.get(number, "")):
            raise ValueError(f"{name}-{number} is not {meaning}")


def _with_short_names(fields: dict[int, str]) -> str:
    def shorten(number: int, text: str) -> str:
        return re.sub("[^^~&]+", lambda it: it[0][:NAME_LENGTH], text) if (fields[0], number) in _SITE_NAMES else text

    return segment(fields[0], {number: shorten(number, text) for number, text in fields.items()})
