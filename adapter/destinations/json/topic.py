"""The MQTT topic of a message, from the destination's `topic` template."""

import re
from urllib.parse import quote

from adapter.destinations.json.schema import Message
from adapter.destinations.templates import BED_PLACEHOLDERS, Template, bed_values, parse_template

PLACEHOLDERS = ("type", "priority", "facility", *BED_PLACEHOLDERS, "device", "patient")
_SPECIAL = re.compile(r"[%/+#$\x00-\x1f\x7f-\x9f]")


def parse_topic(text: str) -> Template:
    if not text or text.startswith("$") or not text.isprintable() or re.search("[+#]", text):
        raise ValueError('write one topic, with no + or # and no $ in front, such as "vitals/{bed}/{type}"')
    return parse_template(text, PLACEHOLDERS)


def topic_of(template: Template, message: Message) -> str:
    """Fill in the topic for a message.

    A value fills exactly one level: what MQTT would take for structure is percent-encoded, and nothing is `none`.
    """
    values = bed_values(message.bed) | {
        "type": message.type,
        "priority": message.event.priority if message.event else "",
        "facility": message.facility,
        "device": message.device.name,
        "patient": message.patient.id if message.patient else "",
    }
    return "".join(literal + (name and _level(values[name])) for literal, name in template)


def _level(value: str) -> str:
    return _SPECIAL.sub(lambda found: quote(found[0], safe=""), value) or "none"
