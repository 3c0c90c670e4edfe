"""A configuration with everything that it names: channels, rules and site codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from adapter.core.catalogue import Catalogue, standard_catalogue
from adapter.core.errors import UsageError, suggest
from adapter.core.ids import digest
from adapter.core.settings import parse_section, read_toml
from adapter.core.site_channels import load_site_channels
from adapter.delivery.route import Route
from adapter.delivery.settings import Destination
from adapter.delivery.site_codes import load_site_codes
from adapter.pipeline.settings import PipelineSettings
from adapter.rules.load import load_rules
from adapter.rules.scores.load import load_scores
from adapter.service.config import Config
from adapter.service.names import Names


@dataclass(frozen=True)
class Site(PipelineSettings):
    file: Path
    config: Config
    fingerprint: str
    """Of the file's content."""

    @cached_property
    def names(self) -> Names:
        return Names(self.config)

    @property
    def is_production(self) -> bool:
        """Whether any destination is for production, or there is none yet: the history will serve the first one."""
        destinations = self.config.destinations.values()
        return not destinations or any(each.production for each in destinations)


def load_config(file: Path) -> Config:
    """Read the configuration file alone, which is all that the commands on patients and the queue need."""
    return _read_config(file)[0]


def _read_config(file: Path) -> tuple[Config, dict[str, Any]]:
    """The configuration, and the table that it was made from."""
    try:
        table = read_toml(file)
    except UsageError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            raise UsageError(
                f"{error}; name the configuration with -c FILE, or write one with `vitalgate init`"
            ) from None
        raise
    return parse_section(Config, table, file, top_level=Config.model_fields), table


def load_site(file: Path) -> Site:
    config, table = _read_config(file)
    catalogue = standard_catalogue()
    if config.channels:
        catalogue = load_site_channels(config.channels, catalogue)
    scores, catalogue = load_scores(config.scores, file.absolute().parent, catalogue)
    for name, device in config.devices.items():
        _check_channels(f"{file}: devices.{name}.rename", device.rename.values(), catalogue)
    routes = {}
    for name, destination in config.destinations.items():
        _check_destination(f"{file}: destinations.{name}", destination, catalogue)
        codes = load_site_codes(destination.codes, catalogue) if destination.codes else {}
        routes[name] = Route(name, destination, config.facility, catalogue, codes)
    rules = load_rules(config.rules, file.absolute().parent, catalogue)
    return Site(catalogue, rules, routes, config.timezone, config.patients, scores, file, config, digest(table))


def _check_destination(place: str, destination: Destination, catalogue: Catalogue) -> None:
    _check_channels(f"{place}.channels", destination.channels or (), catalogue)
    kinds = {catalogue[name].kind for name in destination.channels or ()}
    if "vitals" in destination.send and destination.channels is not None and kinds <= {"waveform"}:
        raise UsageError(f'{place}.channels: it names nothing to chart; for no vitals, leave "vitals" out of send')
    _check_channels(f"{place}.gate", destination.gate, catalogue)
    _check_channels(f"{place}.prefer", destination.prefer, catalogue)
    for channel in (*destination.prefer, *(name for name, gate in destination.gate.items() if gate.pick)):
        if catalogue[channel].is_score:
            raise UsageError(
                f"{place}: pick and prefer do not apply to {channel}, since a score is sent at its own time"
            )
        if catalogue[channel].kind != "continuous" or catalogue[channel].value_type != "number":
            raise UsageError(f"{place}: pick and prefer apply to continuous numbers, and every {channel} is sent")
    for channel, gate in destination.gate.items():
        together = catalogue[channel].members
        if len({it.pick for name, it in destination.gate.items() if name in together and it.pick}) > 1:
            raise UsageError(f"{place}.gate: {', '.join(together)} come from one sample, so give them one pick")
        if gate.deadband and not destination.filters_for(channel).on_change:
            raise UsageError(f"{place}.gate.{channel}: deadband needs on_change = true")


def _check_channels(place: str, names: Iterable[str], catalogue: Catalogue) -> None:
    for name in names:
        if name not in catalogue:
            raise UsageError(f"{place}: unknown channel {name!r}{suggest(name, catalogue)}")
