"""Gives fuzzed contents a valid frame, since a changed frame would get no further than its driver's checksum."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from device_drivers.capnostream import framing as capnostream
from device_drivers.draeger_medibus import framing as medibus
from device_drivers.medtronic_bis import framing as bis
from device_drivers.multiparameter.stuffing import StuffedFrames
from device_drivers.philips_intellivue import framing as philips

_BETWEEN = b"\xf5\xf6\xf7"


class Framing(NamedTuple):
    options: dict
    wrap: Callable[[bytes], bytes]
    unwrap: Callable[[bytes], Iterable[bytes]]


def _s5_frames():
    return StuffedFrames(0x7E, 0x7E, 1491, lambda frame: frame[2:-1])


def _s5_wrap(content):
    record = (len(content) + 2).to_bytes(2, "little") + content
    return _s5_frames().wrap(record + bytes([sum(record) % 256]))


def _medibus_unwrap(stream):
    """Realtime bytes have no checksum, and are fuzzed with the plain stream."""
    responses = (each for each in medibus.Receiver().feed(stream) if isinstance(each, medibus.Response))
    return (bytes([each.code]) + each.payload for each in responses)


def _bis_unwrap(stream):
    packets = (each for each in bis.Framing().feed(stream) if isinstance(each, bis.Packet) and each.message)
    return (each.message.to_bytes(2) + each.body for each in packets)


FRAMINGS = {
    "capnostream": Framing(
        {},
        lambda content: capnostream.Frame(content[0], content[1:255]).to_bytes(),
        lambda stream: (bytes([each.code]) + each.data for each in capnostream.Framing().feed(stream)),
    ),
    "draeger-medibus": Framing(
        {"waveforms": ["paw"]}, lambda content: medibus.Response(content[0], content[1:]).to_bytes(), _medibus_unwrap
    ),
    "ge-s5": Framing({"waveforms": ["pleth"]}, _s5_wrap, lambda stream: _s5_frames().feed(stream)),
    "medtronic-bis": Framing(
        {"protocol": "binary"},
        lambda content: bis.Packet(bis.Kind.DATA, int.from_bytes(content[:2]), content[2:]).to_bytes(),
        _bis_unwrap,
    ),
    "philips-intellivue": Framing(
        {"waveforms": ["pleth"]}, philips.Framing(False).wrap, lambda stream: philips.Framing(False).feed(stream)
    ),
}


def framed(name, contents):
    return b"".join(FRAMINGS[name].wrap(content) for content in contents.split(_BETWEEN) if content)


def contents_of(name, stream):
    return _BETWEEN.join(FRAMINGS[name].unwrap(stream))
