"""Beds as operators type them."""

from adapter.core.beds import normal_bed
from adapter.core.errors import UsageError, suggest
from adapter.service.config import Config
from adapter.service.site import has_bed


def known_bed(config: Config, text: str) -> str:
    bed, beds = normal_bed(text), sorted({device.bed for device in config.devices.values()})
    if not has_bed(config, bed):
        hint = suggest(bed, beds) or f"; the beds are {', '.join(beds) or 'none'}"
        raise UsageError(f"no configured device is at bed {bed!r}{hint}")
    return bed
