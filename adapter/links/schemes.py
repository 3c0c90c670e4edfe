"""The schemes that a device's `url` can have, and what follows from each."""

from dataclasses import dataclass, replace
from typing import Literal

LinkKind = Literal["stream", "mqtt"]

SERIAL_KEYS = frozenset({"baud", "bits", "parity", "stop_bits", "rtscts"})
_STREAM_KEYS = SERIAL_KEYS | {"listen_only"}
_MQTT_KEYS = frozenset({"topic", "username", "password_file", "client_id"})


@dataclass(frozen=True)
class Scheme:
    link: LinkKind
    keys: frozenset[str]
    """The keys of a device that apply to this scheme, and not to every other."""
    unit: Literal["bytes", "datagrams", "payloads"] = "bytes"
    """What one read gives."""
    is_network: bool = True
    default_port: int | None = None
    default_clock: Literal["device"] | None = None
    """Set where input can wait on its way, so that its arrival is no time of measurement."""
    many_devices: bool = False
    """Whether `{device}` may stand in the entry's name."""
    suspect: str = "the port"
    """What to check first if the link is open and nothing comes."""
    only_driver: str | None = None
    """Set where the link speaks a protocol of its own, whose reports only this driver can read."""


_SERIAL = Scheme("stream", _STREAM_KEYS, is_network=False, suspect="the cable (straight or crossed)")
_MQTT = Scheme(
    "mqtt", _MQTT_KEYS, "payloads", default_port=1883, default_clock="device", many_devices=True, suspect="the topic"
)
_SDC = Scheme("stream", frozenset(), "datagrams", suspect="that the device can connect back", only_driver="sdc")

SCHEMES = {
    **dict.fromkeys(("", "loop", "hwgrep", "spy", "alt", "cp2110"), _SERIAL),
    "rfc2217": replace(_SERIAL, is_network=True),
    "socket": Scheme("stream", _STREAM_KEYS, many_devices=True),
    "listen": Scheme("stream", _STREAM_KEYS | {"peer", "max_connections"}, many_devices=True),
    "udp": Scheme("stream", _STREAM_KEYS, "datagrams"),
    "mqtt": _MQTT,
    "mqtts": replace(_MQTT, keys=_MQTT_KEYS | {"tls"}, default_port=8883),
    "http": replace(_SDC, default_port=80),
    "https": replace(_SDC, keys=frozenset({"tls"}), default_port=443),
}
