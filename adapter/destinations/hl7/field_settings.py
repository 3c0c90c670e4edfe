"""Reads and checks a destination's `fields` and `event_fields`: templates for HL7 fields, by keys such as `PV1-3.1`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from adapter.core.errors import suggest
from adapter.destinations.templates import (
    BED_PLACEHOLDERS,
    DEVICE_PLACEHOLDERS,
    PATIENT_PLACEHOLDERS,
    Template,
    parse_template,
    placeholders_in,
)

SEGMENTS = ("MSH", "PID", "PD1", "PV1", "PV2", "ORC", "OBR", "NTE", "OBX")
"""The standard segments that a message may have, in their order. Z segments follow them."""
Z_SEGMENT = re.compile("Z[A-Z0-9]{2}")

PLACEHOLDERS = (
    *PATIENT_PLACEHOLDERS,
    *BED_PLACEHOLDERS,
    *DEVICE_PLACEHOLDERS,
    *("operator", "facility", "time", "message_id"),
)
ROW_PLACEHOLDERS = ("channel", "code", "label", "value", "unit")
"""The further placeholders of an OBX in vitals."""

_KEY = re.compile(r"([A-Z][A-Z0-9]{2})-([1-9]\d?)(?:\.([1-9]\d?))?(?:\.([1-9]\d?))?", re.ASCII)
_RESERVED = {
    ("MSH", 1): "it is the field separator",
    ("MSH", 2): "it names the delimiters",
    ("MSH", 10): "an ACK is matched to its message by it",
    ("MSH", 12): "it must agree with the segments; set version",
    ("MSH", 15): "it asks for the ACK; set ack_mode",
    ("MSH", 16): "it asks for the ACK; set ack_mode",
    ("MSH", 18): "it must agree with the bytes; set charset",
    ("OBX", 11): "a withdrawal depends on it; set result_status",
}
_NEEDS_ONE_OF = {
    ("PID", 3): ("patient", "visit", "account", *BED_PLACEHOLDERS, "device", "serial", "eui64"),
    ("OBX", 3): ("code", "channel", "label"),
    ("OBX", 5): ("value",),
    ("OBX", 6): ("unit",),
    ("OBR", 7): ("time",),
    ("OBX", 14): ("time",),
}
"""A constant in these fields would give every reading the same patient, row, value, unit or time."""
_MAY_BE_EMPTY = {("OBX", 6), ("OBX", 14)}


class FieldTemplate(NamedTuple):
    """What one key sets. A `component` or `subcomponent` of 0 means the whole."""

    segment: str
    field: int
    component: int
    subcomponent: int
    template: Template


def parse_fields(table: Mapping[str, str], *, for_events: bool = False) -> list[FieldTemplate]:
    """The templates of a table, each whole field before its components. Raises ValueError, naming the key."""
    parsed = []
    for key, text in table.items():
        try:
            parsed.append(_parse_field(key, text, for_events))
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return sorted(parsed)


def check_fields_exist(table: Mapping[str, str], version: str) -> None:
    """Raise ValueError for a key that names a field or component which this HL7 version does not have."""
    from hl7apy import load_library  # slow to import, and few sites have templates

    for key, text in table.items():
        segment, *numbers = _parse_key(key)
        if segment not in SEGMENTS:
            continue
        name, definition = segment, load_library(version).SEGMENTS[segment]
        for number, separator in zip(filter(None, numbers), "-..", strict=False):
            parts = definition[1] or [(name, definition)]  # a primitive type is its own first component
            if number > len(parts):
                raise ValueError(f"{key}: in version {version}, {name} ends at {name}{separator}{len(parts)}")
            name, definition = f"{name}{separator}{number}", parts[number - 1][1]
        if not numbers[1] and not definition[1] and definition[2] != "varies" and re.search(r"\^|\{bed\}", text):
            raise ValueError(
                f'{key}: it has no components; to have {{bed}} as text, set "{key}.1", and write ^ as \\S\\'
            )


def _parse_key(key: str) -> tuple[str, int, int, int]:
    if not (match := _KEY.fullmatch(key)):
        raise ValueError('write a key in quotes, such as "PV1-3", or "PV1-3.1" for a component')
    segment, field, component, subcomponent = match.groups("0")
    if segment not in SEGMENTS and not Z_SEGMENT.fullmatch(segment):
        raise ValueError(f"the segment is not a Z segment or one of {', '.join(SEGMENTS)}{suggest(segment, SEGMENTS)}")
    return segment, int(field), int(component), int(subcomponent)


def _parse_field(key: str, text: str, for_events: bool) -> FieldTemplate:
    segment, field, component, subcomponent = _parse_key(key)
    if reason := _RESERVED.get((segment, field)):
        raise ValueError(f"this field cannot be set: {reason}")
    if for_events and segment == "OBX" and field in (2, 3, 5):
        raise ValueError("this field cannot be set for events: it differs from row to row")
    too_wide = "|" + ("~^" if component else "") + ("&" if subcomponent else "")
    if stray := [char for char in text if char in too_wide or not char.isprintable()]:
        raise ValueError(f"{stray[0]!r} would end this part of the message; give each field or component its own key")
    if "\\" in re.sub(r"\\([FSTRE]|X([0-9A-F]{2})+|\.br)\\", "", text):
        raise ValueError("a backslash begins an escape sequence; write \\E\\ for the backslash itself")
    has_row = segment == "OBX" and not for_events
    template = parse_template(text, PLACEHOLDERS + ROW_PLACEHOLDERS if has_row else PLACEHOLDERS)
    is_emptied = not text and (segment, field) in _MAY_BE_EMPTY
    needed = () if is_emptied else _NEEDS_ONE_OF.get((segment, field), ())
    if needed and component <= 1 and not set(needed) & set(placeholders_in(template)):
        raise ValueError(f"it would be the same in every message; use {' or '.join(f'{{{it}}}' for it in needed[:3])}")
    return FieldTemplate(segment, field, component, subcomponent, template)
