"""The messages that open and close an association."""

import struct
from enum import IntEnum, IntFlag

from device_drivers.philips_intellivue.fields import TICKS_PER_MS, Attribute, Reader, attribute_list


class Kind(IntEnum):
    """A message's first byte."""

    RELEASE = 0x09
    RELEASED = 0x0A
    REFUSED = 0x0C
    REQUEST = 0x0D
    ACCEPTED = 0x0E
    ABORTED = 0x19
    DATA = 0xE1


class Extension(IntFlag):
    NUMERICS = 0x8000_0000
    WAVES = 0x0800_0000


TIMEOUT_MS = 10_000
"""The monitor aborts when it has heard nothing for this long, given the poll period below."""
_MINIMUM_POLL_PERIOD_MS = 500
_POLL_PROFILE = 0x0001
_CLIENT, _SERVER = 0x8000_0000, 0x0080_0000

# ISO session and presentation headers, which never vary.
_SESSION = bytes.fromhex("0508 130100 160102 8000 14020002")
_OBJECT_ID_STEM = "060C 2A8648CE1402010000"
_REQUEST_PRESENTATION = bytes.fromhex(
    "3180 A080 800101 0000 A280 A003000001 A480"
    "3080 020101 060452010001 3080 06025101 0000 0000"
    f"3080 020102 {_OBJECT_ID_STEM}000101 3080 {_OBJECT_ID_STEM}000201 0000 0000 0000"
    f"6180 3080 020101 A080 6080 A180 {_OBJECT_ID_STEM}000301 0000"
    f"BE80 2880 {_OBJECT_ID_STEM}000101 020102 81"
)
_ACCEPT_PRESENTATION = bytes.fromhex("BE80 2880 020102 81")
_RELEASE = "18 C116 6180 3080 020101 A080 {:02X}80 800100 0000 0000 0000 0000"

RELEASE = bytes([Kind.RELEASE]) + bytes.fromhex(_RELEASE.format(0x62))
RELEASED = bytes([Kind.RELEASED]) + bytes.fromhex(_RELEASE.format(0x63))
REFUSED = bytes([Kind.REFUSED]) + bytes.fromhex("03 320100")
ABORTED = bytes([Kind.ABORTED]) + bytes.fromhex("2E 110103").ljust(47, b"\0")


def request(extensions: int, datagrams: bool) -> bytes:
    return _connect(Kind.REQUEST, _REQUEST_PRESENTATION, _user_data(_CLIENT, extensions, datagrams))


def acceptance(extensions: int, datagrams: bool) -> bytes:
    """The simulator's answer. Of a monitor's presentation header it has only the end, which clients search for."""
    return _connect(Kind.ACCEPTED, _ACCEPT_PRESENTATION, _user_data(_SERVER, extensions, datagrams))


def extensions_of(message: bytes) -> int:
    """What a request asks for or an acceptance grants."""
    _, found, value = message.rpartition(struct.pack(">HH", Attribute.POLL_EXTENSIONS, 8))
    return int.from_bytes(Reader(value).raw(4)) if found else 0


def _user_data(role: int, extensions: int, datagrams: bool) -> bytes:
    version, nomenclature, cold_start, revision = 0x8000_0000, 0x4000_0000, 0x2000_0000, 0x8000_0000
    any_bandwidth, objects_come_and_go = 0xFFFF_FFFF, 0x6000_0000
    period, mtu = _MINIMUM_POLL_PERIOD_MS * TICKS_PER_MS, 1364 if datagrams else 1000
    profile = struct.pack(">6I", revision, period, mtu, mtu, any_bandwidth, objects_come_and_go)
    profile += attribute_list({Attribute.POLL_EXTENSIONS: extensions.to_bytes(4) + attribute_list({})})
    head = struct.pack(">5I", version, nomenclature, 0, role, cold_start)
    return head + attribute_list({}) + attribute_list({_POLL_PROFILE: profile})


def _connect(kind: Kind, presentation: bytes, user_data: bytes) -> bytes:
    body = _SESSION + b"\xc1" + _short(presentation + _short(user_data) + bytes(16))
    return bytes([kind]) + _short(body)


def _short(data: bytes) -> bytes:
    return bytes([len(data)]) + data
