"""Reads the packets of the binary protocol. No real packet without a signal has been seen."""

import struct

from adapter.driver import Fault, Output
from device_drivers.medtronic_bis.framing import Kind, Packet
from device_drivers.medtronic_bis.values import QUANTITIES, readings_of

PROCESSED_VARIABLES = 52
LAYOUTS = {PROCESSED_VARIABLES: (120, 96), 53: (364, 96), 1120: (156, 120), 1121: (400, 120)}
"""By message number: the length of its body, and where the combined channel starts in it."""
_BILATERAL = "data of a bilateral sensor, which is not read"
_SKIPPED = {1101: "error report from the monitor", 1122: _BILATERAL, 1123: _BILATERAL}


def decode_packet(packet: Packet) -> list[Output]:
    if packet.kind is Kind.ACKNOWLEDGEMENT:
        return []
    if packet.kind is Kind.REFUSAL:
        return [Fault("the monitor refused a request")]
    if packet.message not in LAYOUTS:
        return [Fault(_SKIPPED.get(packet.message, "a message that is not live data"))]
    length, combined = LAYOUTS[packet.message]
    if len(packet.body) != length:
        return [Fault("a message of the wrong length")]
    numbers = {}
    for row in QUANTITIES:
        [raw] = struct.unpack_from("<" + row["binary_type"], packet.body, combined + int(row["binary_offset"]))
        numbers[row["channel"]] = raw / int(row["binary_divisor"])
    return [readings_of(numbers)]
