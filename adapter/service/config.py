"""The configuration file's top level."""

from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import ByteSize, Field, PlainValidator, model_validator

from adapter.core.settings import Section, SitePath, Timeout, Zone
from adapter.core.times import DAY
from adapter.delivery.settings import Destination
from adapter.destinations.formats import parse_destination
from adapter.links.mqtt.broker import check_sessions
from adapter.links.placeholders import PLACEHOLDER
from adapter.links.settings import Device
from adapter.patients.settings import Patients
from adapter.service.control_socket import DEFAULT_STATE_DIR
from adapter.service.web_settings import Web


class Storage(Section):
    max_size: ByteSize = Field(ByteSize(2_000_000_000), ge=256_000)
    keep_delivered: Timeout = 7 * DAY


class Config(Section):
    state_dir: SitePath = DEFAULT_STATE_DIR
    facility: str = ""
    timezone: Zone = ZoneInfo("UTC")
    rules: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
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
            device.check_name(name)
            source = device.url, PLACEHOLDER.sub("+", device.topic or "")
            if (first := sources.setdefault(source, name)) != name:
                raise ValueError(f"devices.{name}: it reads the same {'topic' if device.topic else 'url'} as {first}")
        check_sessions(self.devices)
        return self
