"""Beds as operators type them."""

from adapter.beds import normal_bed
from adapter.config.file import Config
from adapter.config.site import has_bed
from adapter.errors import UsageError, suggest


def known_bed(config: Config, text: str) -> str:
    bed, beds = normal_bed(text), sorted({device.bed for device in config.devices.values()})
    if not has_bed(config, bed):
        hint = suggest(bed, beds) or f"; the beds are {', '.join(beds) or 'none'}"
        raise UsageError(f"no configured device is at bed {bed!r}{hint}")
    return bed
