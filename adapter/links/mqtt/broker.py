"""A broker's address and login."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from adapter.core.settings import Secret, Tls
from adapter.links.settings import Device

if TYPE_CHECKING:
    from paho.mqtt.client import Client

KEEP_ALIVE_S = 15
CONNECT_TIMEOUT_S = 5


@dataclass(frozen=True)
class Broker:
    """What devices must share to share a connection."""

    host: str
    port: int
    tls: Tls | None
    username: str | None
    password: Secret | None
    client_id: str | None

    @classmethod
    def of(cls, device: Device) -> Self:
        tls = device.tls if "tls" in device.scheme_traits.keys else None
        return cls(*device.address, tls, device.username, device.password_file, device.client_id)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def prepare(self, client: "Client") -> None:
        """Give a client the login and certificates; raises UsageError if they cannot be read."""
        client.connect_timeout = CONNECT_TIMEOUT_S
        if self.username:
            client.username_pw_set(self.username, self.password.read() if self.password else None)
        if self.tls:
            client.tls_set_context(self.tls.client_context())


def check_sessions(devices: Mapping[str, Device]) -> None:
    """Refuse entries that would get a connection each under one client id, since these would evict each other."""
    sessions: dict[tuple[object, ...], tuple[str, Broker]] = {}
    for name, device in devices.items():
        if device.topic:
            broker = Broker.of(device)
            session = broker.host.replace("localhost", "127.0.0.1"), broker.port, broker.client_id or (broker.username,)
            first, its_broker = sessions.setdefault(session, (name, broker))
            if broker != its_broker:
                raise ValueError(
                    f"devices.{name}: it would take over the MQTT session of {first};"
                    " give both the same url, login and tls, or each its own client_id"
                )
