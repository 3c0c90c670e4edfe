"""Finds our name for a bed or a device, as the ADT feed, a spreadsheet or a person spells it."""

from collections.abc import Sequence
from functools import lru_cache

from adapter.core.beds import bed_matches, normal_bed, without_universal_ids
from adapter.links.placeholders import DEVICE_PLACEHOLDER, PLACEHOLDER, captures_in, could_fill, fill
from adapter.links.settings import Device
from adapter.service.config import Config


class Names:
    def __init__(self, config: Config) -> None:
        self._config = config
        beds = sorted({device.bed for device in config.devices.values()} - {""})
        self._templates = [bed for bed in beds if PLACEHOLDER.search(bed)]
        fixed = [bed for bed in beds if bed not in self._templates]
        self._by_spelling = {without_universal_ids(bed): bed for bed in fixed} | {bed: bed for bed in fixed}
        self._by_spelling |= {it: bed for bed, others in config.patients.aliases.items() for it in (bed, *others)}
        self.find_bed = lru_cache(4096)(self._find_bed)

    @property
    def beds(self) -> list[str]:
        """The beds that the configuration names, some of them as patterns."""
        return sorted({*self._by_spelling.values(), *self._templates, *self._config.patients.beds})

    def entry_of(self, device: str) -> Device | None:
        """The settings of the device with this name, which a placeholder may have made."""
        devices = self._config.devices
        made_by = (config for name, config in devices.items() if PLACEHOLDER.search(name) and could_fill(name, device))
        return devices.get(device) or next(made_by, None)

    def bed_of(self, device: str) -> str:
        """The configured bed of the device with this name, with its placeholders filled."""
        for name, config in sorted(self._config.devices.items(), key=lambda item: item[0] != device):
            if (captures := captures_in(name, device)) is not None:
                return normal_bed(fill(config.bed, captures) or "")
        return ""

    def find_attachable(self, ids: Sequence[str]) -> list[str]:
        """The devices with `patient_from = "association"` that these ids, all of one device, could mean.

        A whole name, a serial number or an EUI-64 comes before an id that merely fills `{device}`.
        """
        entries = {name: it for name, it in self._config.devices.items() if it.patient_from == "association"}
        folded = {each.casefold() for each in ids}
        fixed = [
            name
            for name, config in entries.items()
            if folded & {it.casefold() for it in (name, config.serial_number, config.eui64) if it}
        ]
        templates = list(filter(PLACEHOLDER.search, entries))
        whole = [each for each in ids if any(could_fill(template, each) for template in templates)]
        filled = [name for template in templates if (name := fill(template, {DEVICE_PLACEHOLDER: ids[0]}))]
        return fixed or whole[:1] or filled

    def _find_bed(self, text: str) -> str:
        """Our name for the bed; empty if it is not one that we follow."""
        spellings = without_universal_ids(text), normal_bed(text)
        if known := self._by_spelling.get(spellings[1]) or self._by_spelling.get(spellings[0]):
            return known
        for bed in filter(None, spellings):
            if bed_matches(bed, self._config.patients.beds) or any(could_fill(it, bed) for it in self._templates):
                return bed
        return ""
