"""Beds and devices as operators type them."""

from adapter.core.beds import normal_bed
from adapter.core.errors import UsageError, suggest
from adapter.links.settings import Device
from adapter.patients.subjects import device_subject
from adapter.service.config import Config
from adapter.service.names import Names


def known_bed(config: Config, text: str) -> str:
    names, typed = Names(config), normal_bed(text)
    in_any_case = [bed for bed in names.beds if bed.casefold() == typed.casefold() and names.find_bed(bed)]
    if bed := names.find_bed(text) or (in_any_case[0] if len(in_any_case) == 1 else names.find_bed(text.upper())):
        return bed
    hint = suggest(typed, names.beds) or f"; the beds are {', '.join(names.beds) or 'none'}"
    raise UsageError(f"no configured device is at bed {typed!r}, and [patients] beds does not cover it{hint}")


def known_device(config: Config, name: str) -> Device:
    if device := Names(config).entry_of(name):
        return device
    hint = suggest(name, config.devices) or f"; the devices are {', '.join(config.devices) or 'none'}"
    raise UsageError(f"no device is named {name!r}{hint}")


def bed_or_device(config: Config, text: str) -> tuple[str | None, str | None]:
    """The bed or else the device that the text names, and None for the other."""
    names = Names(config)
    if text in config.devices and text not in names.beds:
        return None, text
    try:
        return known_bed(config, text), None
    except UsageError:
        if names.entry_of(text) and "^" not in text:
            return None, text
        raise


def subject_named(config: Config, text: str) -> str:
    """The subject whose history decides the patient of a bed, or of a device."""
    if bed := bed_or_device(config, text)[0]:
        return bed
    return Names(config).bed_of(text) if known_device(config, text).patient_from == "bed" else device_subject(text)
