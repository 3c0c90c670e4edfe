"""A configuration with everything that it names: channels, rules and site codes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from adapter.catalogue import Catalogue, standard_catalogue
from adapter.config.destination import Destination
from adapter.config.device import Device
from adapter.config.fields import parse_section, read_toml
from adapter.config.file import Config
from adapter.config.site_channels import load_site_channels
from adapter.config.site_codes import SiteMapping, load_site_codes
from adapter.errors import UsageError, suggest
from adapter.links.topics import could_fill
from adapter.rules.load import Rule, load_rules


@dataclass(frozen=True)
class Route:
    """All that shapes one destination's messages."""

    name: str
    config: Destination
    facility: str
    catalogue: Catalogue
    codes: Mapping[str, SiteMapping]


@dataclass(frozen=True)
class Site:
    file: Path
    config: Config
    catalogue: Catalogue
    rules: list[Rule]
    routes: dict[str, Route]

    def zone_of(self, device: Device) -> ZoneInfo:
        return device.timezone or self.config.timezone


def load_config(file: Path) -> Config:
    """The file alone, which is all that the commands on patients and the queue need."""
    return parse_section(Config, read_toml(file), file)


def load_site(file: Path) -> Site:
    config = load_config(file)
    catalogue = standard_catalogue()
    if config.channels:
        catalogue = load_site_channels(config.channels, catalogue)
    for name, device in config.devices.items():
        _check_channels(f"{file}: devices.{name}.rename", device.rename.values(), catalogue)
    routes = {}
    for name, destination in config.destinations.items():
        _check_destination(f"{file}: destinations.{name}", destination, catalogue)
        codes = load_site_codes(destination.codes, catalogue) if destination.codes else {}
        routes[name] = Route(name, destination, config.facility, catalogue, codes)
    return Site(file, config, catalogue, load_rules(config.rules, file.absolute().parent, catalogue), routes)


def has_bed(config: Config, bed: str) -> bool:
    """Whether a configured device is, or by its topic could be, at this bed."""
    return any(could_fill(device.bed, bed) for device in config.devices.values())


def _check_destination(place: str, destination: Destination, catalogue: Catalogue) -> None:
    _check_channels(f"{place}.channels", destination.channels or (), catalogue)
    kinds = {catalogue[name].kind for name in destination.channels or ()}
    if "vitals" in destination.send and destination.channels is not None and kinds <= {"waveform"}:
        raise UsageError(f'{place}.channels: it names nothing to chart; for no vitals, leave "vitals" out of send')
    _check_channels(f"{place}.gate", destination.gate, catalogue)
    for channel, gate in destination.gate.items():
        if gate.deadband and not destination.filters_for(channel).on_change:
            raise UsageError(f"{place}.gate.{channel}: deadband needs on_change = true")


def _check_channels(place: str, names: Iterable[str], catalogue: Catalogue) -> None:
    for name in names:
        if name not in catalogue:
            raise UsageError(f"{place}: unknown channel {name!r}{suggest(name, catalogue)}")
