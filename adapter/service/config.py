"""The configuration file's top level."""

from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import ByteSize, Field, PlainValidator, model_validator

from adapter.core.settings import Section, SitePath, Timeout, Zone
from adapter.core.times import DAY
from adapter.delivery.settings import Destination
from adapter.destinations.formats import parse_destination
from adapter.links.settings import DEVICE_PLACEHOLDER, PLACEHOLDER, Device
from adapter.patients.settings import Patients
from adapter.service.web_settings import Web


class Storage(Section):
    max_size: ByteSize = Field(ByteSize(2_000_000_000), ge=256_000)
    keep_delivered: Timeout = 7 * DAY


class Config(Section):
    state_dir: SitePath = Path("/var/lib/vitalgate")
    facility: str = ""
    timezone: Zone = ZoneInfo("UTC")
    rules: tuple[str, ...] = ()
    channels: SitePath | None = None
    max_devices: int = Field(2000, ge=1)
    devices: dict[str, Device] = Field(default_factory=dict)
    destinations: dict[str, Annotated[Destination, PlainValidator(parse_destination)]] = Field(default_factory=dict)
    patients: Patients = Patients()
    store: Storage = Storage()
    web: Web = Web()

    @model_validator(mode="after")
    def _devices_are_distinct(self) -> Self:
        sources: dict[tuple[str, str], str] = {}
        for name, device in self.devices.items():
            _check_placeholders(name, device)
            source = device.url, PLACEHOLDER.sub("+", device.topic or "")
            if (first := sources.setdefault(source, name)) != name:
                raise ValueError(f"devices.{name}: it reads the same {'topic' if device.topic else 'url'} as {first}")
        return self

    @model_validator(mode="after")
    def _sessions_are_distinct(self) -> Self:
        """Entries that differ in how they connect get a connection each, and with one id these evict each other."""
        sessions: dict[tuple[object, ...], tuple[str, tuple[object, ...]]] = {}
        for name, device in self.devices.items():
            if device.is_mqtt:
                host, port = device.broker_address
                session = host.replace("localhost", "127.0.0.1"), port, device.client_id or (device.username,)
                connection = host, device.username, device.password_file, device.tls
                first, its_connection = sessions.setdefault(session, (name, connection))
                if connection != its_connection:
                    raise ValueError(
                        f"devices.{name}: it would take over the MQTT session of {first};"
                        " give both the same url, login and tls, or each its own client_id"
                    )
        return self


def _check_placeholders(name: str, device: Device) -> None:
    captured = {*PLACEHOLDER.findall(device.topic), DEVICE_PLACEHOLDER} if device.topic else set()
    in_name, in_bed = set(PLACEHOLDER.findall(name)), set(PLACEHOLDER.findall(device.bed))
    if unknown := (in_name | in_bed) - captured:
        raise ValueError(f"devices.{name}: {{{min(unknown)}}} is not a level of its topic")
    if missing := in_bed - in_name:
        raise ValueError(f"devices.{name}: the name needs {{{min(missing)}}} too, or several beds would be one device")
