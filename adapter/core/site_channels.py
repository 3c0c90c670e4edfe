"""A site's channels file: channels that it adds, and standard ones that it adjusts."""

import keyword
import re
from dataclasses import replace
from pathlib import Path

from adapter.core.catalogue import Catalogue, Channel, Kind
from adapter.core.errors import suggest
from adapter.core.records import Record, read_records
from adapter.core.tables import fold, quoted
from adapter.core.units import Mdc, Unit, find_unit

_COLUMNS = {
    "name": ("channel", "channel name"),
    "label": ("text", "display", "description"),
    "unit": ("units",),
    "precision": ("decimals", "decimal places"),
    "min": ("minimum", "low"),
    "max": ("maximum", "high"),
    "episodic": ("kind",),
    "aliases": ("alias",),
    "mdc": ("mdc code",),
    "mdc_refid": ("refid",),
    "loinc": ("loinc code",),
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("yes", "y", "x", "true", "1", "episodic"), "episodic"),
    **dict.fromkeys(("no", "n", "false", "0", "continuous"), "continuous"),
}


def load_site_channels(path: Path, base: Catalogue) -> Catalogue:
    channels = dict(base)
    owners = {fold(spelling): channel.name for channel in base.values() for spelling in _spellings(channel)}
    rows: dict[str, int] = {}
    for record in read_records(path, _COLUMNS):
        name = _name(record)
        if (first := rows.setdefault(name, record.row)) != record.row:
            raise record.error(f"{name} is already in row {first}")
        channel = _adjusted(_standard(record, base[name]) if name in base else _added(record, name, base), record)
        for spelling in _spellings(channel):
            if (owner := owners.setdefault(fold(spelling), name)) != name:
                raise record.error(f"{quoted(spelling)} already stands for the channel {owner}")
        channels[name] = channel
    return Catalogue(channels.values())


def _spellings(channel: Channel) -> list[str]:
    return [channel.name, *channel.aliases, *([f"mdc:{channel.mdc.code}"] if channel.mdc else [])]


def _name(record: Record) -> str:
    name = re.sub(r"[ -]", "_", record["name"].lower())
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise record.error(
            f"{quoted(record['name'])} is no channel name: up to 40 letters, digits and _, a letter first"
        )
    if name == "time" or keyword.iskeyword(name):
        raise record.error(f"{name!r} has a meaning in payloads or rules; choose another name")
    return name


def _added(record: Record, name: str, base: Catalogue) -> Channel:
    if not record["unit"]:
        raise record.error(f"{name} is a new channel and needs a unit (1 for a plain number){suggest(name, base)}")
    kind = _kind(record) or "continuous"
    return Channel(name, label=name, unit=_unit(record), kind=kind, mdc=_mdc(record), loinc=_loinc(record))


def _standard(record: Record, channel: Channel) -> Channel:
    """Return the standard channel, or refuse a row that would change its meaning."""
    same = {
        "unit": not record["unit"] or _unit(record).ucum == channel.unit.ucum,
        "kind": _kind(record) in (None, channel.kind),
        "MDC code": _mdc(record) in (None, channel.mdc),
        "LOINC code": _loinc(record) in ("", channel.loinc),
    }
    if changed := [what for what, is_same in same.items() if not is_same]:
        raise record.error(
            f"the {changed[0]} of the standard channel {channel.name} cannot change; "
            "a destination's codes file can send it in another unit or under another code"
        )
    return channel


def _adjusted(channel: Channel, record: Record) -> Channel:
    low, high, precision = record.number("min"), record.number("max"), record.decimals("precision")
    aliases = re.split(r"[,;|]" if re.search(r"[,;|]", record["aliases"]) else " ", record["aliases"])
    channel = replace(
        channel,
        label=record["label"] or channel.label,
        precision=channel.precision if precision is None else precision,
        low=channel.low if low is None else low,
        high=channel.high if high is None else high,
        aliases=(*channel.aliases, *(alias.strip() for alias in aliases if alias.strip())),
    )
    if channel.low >= channel.high:
        raise record.error(f"min ({channel.low:g}) is not below max ({channel.high:g})")
    return channel


def _unit(record: Record) -> Unit:
    spelling = record["unit"]
    return find_unit(spelling) or Unit(spelling, spelling, dimension=f"only {spelling}")


def _kind(record: Record) -> Kind | None:
    word = fold(record["episodic"])
    if record["episodic"] and word not in _KINDS:
        raise record.error(f"episodic: write yes or no, not {quoted(record['episodic'])}")
    return _KINDS.get(word)


def _mdc(record: Record) -> Mdc | None:
    code, refid = record.code("mdc"), record["mdc_refid"].upper()
    if (code or refid) and not (re.fullmatch(r"[0-9]{1,10}", code) and re.fullmatch(r"[A-Z][A-Z0-9_]*", refid)):
        raise record.error("an MDC term needs its number in mdc and its name in mdc_refid, as 150364 and MDC_TEMP_BODY")
    return Mdc.of(code, refid)


def _loinc(record: Record) -> str:
    code = record.code("loinc")
    if code and not (re.fullmatch(r"[0-9]{1,7}-[0-9]", code) and _passes_mod_10(code.replace("-", ""))):
        raise record.error(f"loinc: {quoted(code)} is no LOINC code, or its check digit is wrong")
    return code


def _passes_mod_10(digits: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(term, 10)) for term in weighted) % 10 == 0
