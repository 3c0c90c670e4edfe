"""A hospital's ADT feed, sent by python-hl7's client, and what its engine reads in our messages."""

from datetime import UTC, datetime
from itertools import count

import hl7
from hl7.client import MLLPClient

from tests.support.hl7 import field, readings
from tests.support.waiting import free_port

PERSONAL = ("MRN-A", "MRN-B", "MRN-C", "QUARTZ", "ZEPHYR", "19470823", "VISIT-", "ACCOUNT-")
"""What the feed says of its made-up patients."""


class AdtFeed:
    def __init__(self):
        self.port, self._ids = free_port(), count()
        self.config = f'\n[patients]\nadt_listen = "127.0.0.1:{self.port}"\n'

    def send(self, event, who, bed, at, expect="AA"):
        """`at` is in epoch seconds."""
        time = f"{datetime.fromtimestamp(at, UTC):%Y%m%d%H%M%S%z}"
        segments = [
            f"MSH|^~\\&|HIS|GH|VG|ICU|{time}||ADT^{event}|C{next(self._ids)}|P|2.5",
            f"EVN|{event}|{time}|||clerk",
            f"PID|1||{who}^^^GH^MR~N{who}^^^STATE^SS||QUARTZ^ZEPHYR||19470823|F{'|' * 10}ACCOUNT-{who}",
            f"PV1|1|I|{bed}{'|' * 16}VISIT-{who}",
        ]
        with MLLPClient("127.0.0.1", self.port) as client:
            answer = hl7.parse(client.send_message("\r".join(segments)).strip(b"\x0b\x1c\r").decode())
        assert field(answer.segment("MSA"), 1) == expect


def patient_of(message):
    return field(message.segment("PID"), 3).split("^")[0].strip('"') or None


def is_withdrawal(message):
    return any(field(row, 11) == "W" for row in message.segments("OBX"))


def heart_rates(messages):
    """Each as `rate patient`, with `W` after a withdrawal."""
    rated = [message for message in messages if "147842" in readings(message)]
    return [f"{readings(m)['147842']:g} {patient_of(m)}{' W' * is_withdrawal(m)}" for m in rated]
