"""Makes the link of each kind that `schemes.py` names."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from adapter.links.contract import Link
from adapter.links.mqtt.broker import Broker
from adapter.links.mqtt.link import MqttLink
from adapter.links.schemes import LinkKind
from adapter.links.settings import Device
from adapter.links.stream.link import StreamLink


class Kind(NamedTuple):
    link_class: type[Link]
    shared_by: Callable[[str, Device], Hashable]
    """Takes an entry's name and settings. Entries with the same result share a link, which a reload keeps open."""


KINDS: dict[LinkKind, Kind] = {
    "stream": Kind(StreamLink, lambda name, config: (name, repr(config))),
    "mqtt": Kind(MqttLink, lambda name, config: Broker.of(config)),
}
