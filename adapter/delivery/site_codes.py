"""A destination's `codes` file: the site's own flowsheet codes, units and rounding."""

from dataclasses import dataclass
from pathlib import Path

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.entities import SiteCode
from adapter.core.errors import suggest
from adapter.core.records import Record, read_records
from adapter.core.tables import quoted
from adapter.core.units import Unit, find_unit

_COLUMNS = {
    "channel": ("channel name",),
    "code": ("site code", "flowsheet code", "flowsheet id", "flowsheet row"),
    "text": ("label", "display", "description"),
    "system": ("code system", "coding system"),
    "unit": ("units",),
    "unit_text": ("unit label",),
    "decimals": ("decimal places", "precision", "rounding"),
}


@dataclass(frozen=True, slots=True)
class SiteMapping:
    code: SiteCode | None
    unit: Unit
    """What the value is converted to."""
    decimals: int | None


def load_site_codes(path: Path, catalogue: Catalogue) -> dict[str, SiteMapping]:
    """Read a site's codes, units and rounding, by channel name."""
    mappings: dict[str, SiteMapping] = {}
    channel_rows: dict[str, int] = {}
    code_rows: dict[tuple[str, str], int] = {}
    for record in read_records(path, _COLUMNS):
        channel, code = _channel(record, catalogue), _code(record)
        if (first := channel_rows.setdefault(channel.name, record.row)) != record.row:
            raise record.error(f"{channel.name} is already in row {first}")
        if code and (first := code_rows.setdefault((code.system, code.code), record.row)) != record.row:
            raise record.error(f"code {quoted(code.code)} is already in row {first}; each channel needs its own")
        mappings[channel.name] = SiteMapping(code, _unit(record, channel), record.decimals("decimals"))
    return mappings


def _channel(record: Record, catalogue: Catalogue) -> Channel:
    if not (name := record["channel"]):
        raise record.error("the channel is missing")
    if not (channel := catalogue.find(name)):
        raise record.error(f"unknown channel {quoted(name)}{suggest(name, catalogue)}")
    if channel.kind == "waveform":
        raise record.error(f"{channel.name} is a waveform, and waveforms are never charted")
    return channel


def _code(record: Record) -> SiteCode | None:
    if code := record.code("code"):
        return SiteCode(code, record["text"], record["system"], record["unit_text"])
    if stray := [column for column in ("text", "system", "unit_text") if record[column]]:
        raise record.error(f"{stray[0]} needs a code")
    return None


def _unit(record: Record, channel: Channel) -> Unit:
    spelling, own = record["unit"], channel.unit
    unit = own if spelling.casefold() in ("", own.ucum.casefold()) else find_unit(spelling)
    if unit is None:
        raise record.error(
            f"unknown unit {quoted(spelling)}; {channel.name} is in {own.label}, "
            "and the site's own spelling belongs in the column unit_text"
        )
    if not own.converts_to(unit):
        raise record.error(f"{channel.name} is in {own.label}, which does not convert to {unit.label}")
    named = find_unit(record["unit_text"])
    if named and named.ucum != unit.ucum and not (unit.converts_to(named) and unit.convert(1, named) == 1):
        raise record.error(f"unit_text says {named.label}, but the value would be in {unit.label}; set unit as well")
    # The channel's own unit has the more exact MDC code: beats or breaths per minute.
    return own if unit.ucum == own.ucum else unit
