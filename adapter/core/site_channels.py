"""A site's channels file: channels that it adds, and standard ones that it adjusts.

A standard channel, alias or code that came after the first release may already mean something else at a site. There
the site's row wins, so that an upgrade neither refuses its file nor changes what its channels mean.
"""

import keyword
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from adapter.core.catalogue import Answer, Catalogue, Channel, Kind, ValueType, first_channels, fold_name
from adapter.core.errors import suggest
from adapter.core.records import Record, read_records
from adapter.core.tables import fold, quoted
from adapter.core.units import Mdc, Unit, find_unit

log = logging.getLogger(__name__)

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
    "type": ("value type",),
    "values": ("answers",),
    "setting": (),
}
_YES, _NO = ("yes", "y", "x", "true", "1"), ("no", "n", "false", "0")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((*_YES, "episodic"), "episodic"),
    **dict.fromkeys((*_NO, "continuous"), "continuous"),
}
_TYPES: dict[str, ValueType] = {"number": "number", "numeric": "number", "text": "text", "coded": "coded"}


def load_site_channels(path: Path, base: Catalogue) -> Catalogue:
    channels = dict(base)
    owners = {
        fold(spelling): name
        for name, row in first_channels().items()
        for spelling in _spellings(name, row["aliases"].split(), row["mdc"])
    }
    rows: dict[str, int] = {}
    for record in read_records(path, _COLUMNS):
        name = _name(record)
        if (first := rows.setdefault(name, record.row)) != record.row:
            raise record.error(f"{name} is already in row {first}")
        defines_a_channel = record["unit"] or record["type"] or record["values"]
        is_standard = name in first_channels() or (name in base and not defines_a_channel)
        channels[name] = _adjusted(_standard(record, base[name]) if is_standard else _added(record, name, base), record)
        for spelling in _spellings(name, _listed(record["aliases"]), record.code("mdc")):
            if (owner := owners.setdefault(fold(spelling), name)) != name:
                raise record.error(f"{quoted(spelling)} already stands for the channel {owner}")
    return Catalogue(_without_taken_spellings(channels.values(), owners))


def _spellings(name: str, aliases: Iterable[str], mdc_code: str) -> list[str]:
    return [name, *aliases, *([f"mdc:{mdc_code}"] if mdc_code else [])]


def _without_taken_spellings(channels: Iterable[Channel], owners: Mapping[str, str]) -> Iterator[Channel]:
    """Remove each alias and code that belongs to another channel, and each channel whose name does."""

    def keeps(channel: Channel, spelling: str) -> bool:
        return owners.get(fold(spelling), channel.name) == channel.name

    for channel in channels:
        if keeps(channel, channel.name):
            aliases = tuple(alias for alias in channel.aliases if keeps(channel, alias))
            mdc = channel.mdc if channel.mdc and keeps(channel, f"mdc:{channel.mdc.code}") else None
            yield replace(channel, aliases=aliases, mdc=mdc)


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
    answers = _answers(record)
    value_type = _value_type(record) or ("coded" if answers else "number")
    if value_type == "number" and not record["unit"]:
        advice = "a unit (1 for a plain number), or the type text or coded"
        raise record.error(f"{name} is a new channel and needs {advice}{suggest(name, base)}")
    if value_type != "number" and (record["unit"] not in ("", "1") or record["min"] or record["max"]):
        raise record.error(f"{name} is of type {value_type}, and so has no unit, min or max")
    if (value_type == "coded") != bool(answers):
        raise record.error("a channel of type coded, and no other, lists what it can hold in the column values")
    return Channel(
        name,
        label=name,
        unit=_unit(record["unit"] or "1"),
        kind=_kind(record) or "continuous",
        mdc=_mdc(record),
        loinc=_loinc(record),
        value_type=value_type,
        answers=answers,
        is_setting=bool(_is_setting(record)),
    )


def _standard(record: Record, channel: Channel) -> Channel:
    """Return the standard channel, or refuse a row that would change its meaning."""
    unit = _unit(record["unit"]) if record["unit"] else channel.unit
    first_ucum = first_channels().get(channel.name, {}).get("unit")
    same = {
        "unit": unit.ucum in (channel.unit.ucum, first_ucum),
        "kind": _kind(record) in (None, channel.kind),
        "MDC code": _mdc(record) in (None, channel.mdc),
        "LOINC code": _loinc(record) in ("", channel.loinc),
        "type": _value_type(record) in (None, channel.value_type) and not record["values"],
        "setting mark": _is_setting(record) in (None, channel.is_setting),
    }
    if changed := [what for what, is_same in same.items() if not is_same]:
        raise record.error(
            f"the {changed[0]} of the standard channel {channel.name} cannot change; "
            "a destination's codes file can send it in another unit or under another code"
        )
    return channel if unit.ucum == channel.unit.ucum else replace(channel, unit=unit)


def _adjusted(channel: Channel, record: Record) -> Channel:
    low, high, precision = record.number("min"), record.number("max"), record.decimals("precision")
    channel = replace(
        channel,
        label=record["label"] or channel.label,
        precision=channel.precision if precision is None else precision,
        low=channel.low if low is None else low,
        high=channel.high if high is None else high,
        aliases=(*channel.aliases, *_listed(record["aliases"])),
    )
    if channel.low >= channel.high:
        raise record.error(f"min ({channel.low:g}) is not below max ({channel.high:g})")
    return channel


def _listed(cell: str) -> list[str]:
    """The items of a cell, between commas or the like; between spaces if it has none of those."""
    items = re.split(r"[,;|]" if re.search(r"[,;|]", cell) else " ", cell)
    return [item.strip() for item in items if item.strip()]


def _value_type(record: Record) -> ValueType | None:
    word = fold(record["type"])
    if word and word not in _TYPES:
        if not record["unit"]:
            raise record.error(f"type: write number, text or coded, not {quoted(record['type'])}")
        # An older file may have a column of this name for the site's own use.
        log.warning("%s", record.error(f"the type {quoted(record['type'])} is not read; the channel holds numbers"))
    return _TYPES.get(word)


def _answers(record: Record) -> tuple[Answer, ...]:
    values = _listed(record["values"])
    if len(set(map(fold_name, values))) < len(values):
        raise record.error("values: two of them differ only in letter case, spaces, - or _")
    return tuple(Answer(value, label=value) for value in values)


def _is_setting(record: Record) -> bool | None:
    word = fold(record["setting"])
    if word and word not in (*_YES, *_NO):
        raise record.error(f"setting: write yes or no, not {quoted(record['setting'])}")
    return word in _YES if word else None


def _unit(spelling: str) -> Unit:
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
