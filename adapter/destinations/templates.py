"""Templates in a destination's settings: text with placeholders such as `{bed}`, filled in for each message."""

from collections.abc import Collection
from string import Formatter

from adapter.core.entities import Device, Entity, Patient
from adapter.core.errors import suggest

PATIENT_PLACEHOLDERS = {
    "patient": "id",
    **{name: name for name in ("authority", "family", "given", "middle", "birth_date", "sex")},
    **{name: name for name in ("visit", "account", "patient_class")},
}
"""The attribute of the patient that each placeholder stands for."""
BED_PLACEHOLDERS = ("bed", "bed.1", "bed.2", "bed.3")
DEVICE_PLACEHOLDERS = ("device", "serial", "model", "eui64")

Template = tuple[tuple[str, str], ...]
"""Pairs of a literal text and the placeholder that follows it, which is empty after the last text."""


def parse_template(text: str, known: Collection[str]) -> Template:
    """Split a template into its parts. Raises ValueError for a placeholder that is not among the known ones."""
    try:
        parts = list(Formatter().parse(text))
    except ValueError:
        raise ValueError("a brace has no partner; write {{ or }} for the brace itself") from None
    for _, name, format_spec, conversion in parts:
        if format_spec or conversion:
            raise ValueError(f"a placeholder is a name in braces and nothing more, such as {{{name}}}")
        if name is not None and name not in known:
            raise ValueError(f"unknown placeholder {{{name}}}{suggest(name, known) or '; use ' + ', '.join(known)}")
    return tuple((literal, name or "") for literal, name, _, _ in parts)


def placeholders_in(template: Template) -> list[str]:
    return [name for _, name in template if name]


def entity_values(entity: Entity) -> dict[str, str]:
    """The values of the placeholders for patient, bed and device. What is unknown is empty."""
    return _patient_values(entity.patient) | bed_values(entity.bed) | device_values(entity.device)


def bed_values(bed: str) -> dict[str, str]:
    return dict(zip(BED_PLACEHOLDERS, (bed, *bed.split("^"), "", ""), strict=False))


def device_values(device: Device) -> dict[str, str]:
    return dict(zip(DEVICE_PLACEHOLDERS, (device.name, device.serial, device.model, device.eui64), strict=True))


def _patient_values(patient: Patient | None) -> dict[str, str]:
    return {name: getattr(patient, attribute) if patient else "" for name, attribute in PATIENT_PLACEHOLDERS.items()}
