"""The configuration file's top level."""

from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import ByteSize, Field, PlainValidator, ValidationInfo, model_validator

from adapter.config.destination import Destination
from adapter.config.device import PLACEHOLDER, Device
from adapter.config.fhir import FhirDestination
from adapter.config.fields import Section, SitePath, Timeout, Zone
from adapter.config.hl7 import Hl7Destination
from adapter.config.patients import Patients
from adapter.config.web import Web
from adapter.errors import suggest
from adapter.times import DAY

_FORMATS: dict[str, type[Destination]] = {"hl7-pcd": Hl7Destination, "hl7-oru": Hl7Destination, "fhir": FhirDestination}
SENDER = "device"
"""The placeholder that a payload can fill, if the topic does not."""


def _by_format(table: object, info: ValidationInfo) -> Destination:
    if not isinstance(table, dict):
        raise ValueError("must be a table; each destination has its own, such as [destinations.engine]")
    name = str(table.get("format", ""))
    if name not in _FORMATS:
        raise ValueError(f"format must be one of {', '.join(_FORMATS)}{suggest(name, _FORMATS)}")
    return _FORMATS[name].model_validate(table, context=info.context)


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
    destinations: dict[str, Annotated[Destination, PlainValidator(_by_format)]] = Field(default_factory=dict)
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
    captured = {*PLACEHOLDER.findall(device.topic), SENDER} if device.topic else set()
    in_name, in_bed = set(PLACEHOLDER.findall(name)), set(PLACEHOLDER.findall(device.bed))
    if unknown := (in_name | in_bed) - captured:
        raise ValueError(f"devices.{name}: {{{min(unknown)}}} is not a level of its topic")
    if missing := in_bed - in_name:
        raise ValueError(f"devices.{name}: the name needs {{{min(missing)}}} too, or several beds would be one device")
