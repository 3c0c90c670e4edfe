"""Resolves a SenML pack (RFC 8428) into rows that stand alone, with the keys `bn`, `n`, `v`, `u` and `t`."""

from datetime import timedelta
from typing import Any, NamedTuple, cast

import msgspec

from adapter.driver import Fault
from device_drivers.json_payload.options import JsonOptions
from device_drivers.json_payload.times import Unreadable

Row = dict[str, object]

_VERSION = 10
_FIRST_ABSOLUTE_TIME = 2**28
"""A smaller time is relative to the moment of sending."""


class Time(NamedTuple):
    """A row's `t`: epoch seconds, its age when it was sent, or None for now."""

    value: float | timedelta | None


class _Record(msgspec.Struct):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bs: float | None = None
    bver: float | None = None
    n: str = ""
    t: float = 0
    u: str | None = None
    v: float | msgspec.UnsetType | None = msgspec.UNSET
    vs: str | None = None
    vb: bool | None = None
    vd: str | None = None
    s: float | None = None


def is_pack(document: object, options: JsonOptions) -> bool:
    """Whether to read a document as SenML. Its rows may be named without the preset, but its base time still holds."""
    if options.preset == "senml":
        return True
    keys = options.name_key, options.value_key, options.time_key, options.device_key
    is_rows = keys == ("n", "v", None, None) and isinstance(document, list)
    return is_rows and any(isinstance(row, dict) and "bt" in row for row in cast(list[object], document))


def resolve(pack: object, options: JsonOptions) -> tuple[list[Row], list[Fault]]:
    """A pack's rows in the order of their times, and a fault for each record that gives none."""
    timed: list[tuple[float, Row]] = []
    faults: list[Fault] = []
    base: dict[str, Any] = {"bn": "", "bt": 0, "bu": None, "bv": 0}
    for record in _records(pack):
        base |= {key: given for key in base if (given := getattr(record, key)) is not None}
        time = base["bt"] + record.t
        try:
            if value := _value(record, base, options):
                timed.append((time, _names(base["bn"], record.n) | value | {"t": Time(_time(time))}))
        except Unreadable as error:
            faults.append(Fault(str(error)))
    rows = [row for _, row in sorted(timed, key=lambda pair: pair[0])]
    if not options.device_key and len({row.pop("bn") for row in rows}) > 1:
        raise Unreadable('a pack from more than one device; set device_key = "bn"')
    return rows, faults


def _records(pack: object) -> list[_Record]:
    """Check a pack's records.

    A pack with one bad record is refused whole, since a base field in it would hold for those after it.
    """
    if not isinstance(pack, list) or not all(isinstance(record, dict) for record in pack):
        raise Unreadable("not a SenML pack")
    if any(key.endswith("_") for record in pack for key in record):
        raise Unreadable("a SenML field that must be understood, and is not")
    plain = [{key: float(raw) if isinstance(raw, float) else raw for key, raw in record.items()} for record in pack]
    try:
        records = msgspec.convert(plain, list[_Record])
    except ValueError:
        raise Unreadable("a SenML field of the wrong type") from None
    if any((record.bver or _VERSION) > _VERSION for record in records):
        raise Unreadable("a later version of SenML")
    return records


def _names(base_name: str, name: str) -> Row:
    """Split a record's full name into the device's part, `bn`, and the channel's, `n`."""
    if name and base_name.endswith((":", "/")):
        return {"bn": base_name[:-1], "n": name}
    full = base_name + name
    cut = max(full.rfind(":"), full.rfind("/"))
    return {"bn": full[: max(cut, 0)], "n": full[cut + 1 :]}


def _time(seconds: float) -> float | timedelta | None:
    if seconds >= _FIRST_ABSOLUTE_TIME:
        return seconds
    if not -_FIRST_ABSOLUTE_TIME < seconds <= 0:
        raise Unreadable("implausible time")
    return timedelta(seconds=-seconds) or None


def _value(record: _Record, base: dict[str, Any], options: JsonOptions) -> Row | None:
    """A record's value and unit. None for a record that only sets base fields."""
    if record.vs is not None or record.vb is not None:
        return {"v": record.vb if record.vs is None else record.vs, "u": record.u}
    if isinstance(record.v, msgspec.UnsetType):
        if record.s is not None or record.vd is not None or record.n:
            raise Unreadable("a SenML record with only a sum, data or a name")
        return None
    if record.v is None:
        return {"v": None}
    value, unit = base["bv"] + record.v, record.u or base["bu"]
    if unit == "%" and not options.senml_percent and 0 < value <= 1:
        raise Unreadable("a % of at most 1 needs the option senml_percent")
    if unit == "/" or (unit == "%" and options.senml_percent == "ratio"):
        value, unit = value * 100, "%"
    # Rounding removes only what adding and scaling binary fractions has added.
    return {"v": round(value, 9), "u": "%" if unit == "/100" else unit}
