"""The options of the `json` driver. A preset is a set of them, shipped in `mappings/devices/`."""

import tomllib
from datetime import UTC, datetime
from importlib.resources import files
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from adapter.driver import Section

Preset = Literal["vscapture", "framed", "senml"]


def _listed(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


def _by_path(table: object) -> object:
    """Flattens nested tables to dotted paths, since TOML reads an unquoted `vitals.rate = "hr"` as nested."""
    while isinstance(table, dict) and (nested := {key: each for key, each in table.items() if isinstance(each, dict)}):
        flat = {key: each for key, each in table.items() if key not in nested}
        table = flat | {f"{key}.{inner}": each for key in nested for inner, each in nested[key].items()}
    return table


def _dates_fully(form: str) -> str:
    probe = datetime(2031, 12, 25, 13, 45, tzinfo=UTC)
    if form.count("%") > len({part[:1] for part in form.split("%")[1:]}):
        raise ValueError(f"{form!r} repeats a field; %m is the month and %M the minute")
    if datetime.strptime(probe.strftime(form), form).replace(tzinfo=UTC) != probe:
        raise ValueError(f'{form!r} must give year, month, day, hour and minute, as "%d-%m-%Y %H:%M:%S" does')
    return form


class SampleArray(Section):
    """What a payload's array of raw counts stands for: (count - zero) * scale, in `unit`."""

    channel: str
    rate_hz: float = Field(gt=0)
    unit: str
    scale: float = 1
    zero: float = 0


class JsonOptions(Section):
    preset: Preset | None = None
    channels: Annotated[dict[str, str], BeforeValidator(_by_path)] = Field(default_factory=dict)
    ignore: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    units: dict[str, str] = Field(default_factory=dict)
    no_value: Annotated[tuple[float | str, ...], BeforeValidator(_listed)] = ()
    decimal_comma: bool = False
    waveforms: dict[str, SampleArray] = Field(default_factory=dict)
    spot: bool = False

    time_key: str | None = None
    """Once it is named, a payload without it is refused."""
    time_format: Annotated[tuple[Annotated[str, AfterValidator(_dates_fully)], ...], BeforeValidator(_listed)] = ()
    utc: bool = False
    device_key: str | None = None
    """Once it is named, a payload without it is refused."""
    patient_key: str | None = None
    operator_key: str | None = None

    valid_key: Annotated[str | dict[str, str] | None, BeforeValidator(_by_path)] = None
    valid_values: Annotated[tuple[bool | float | str, ...], BeforeValidator(_listed)] = (True, 1)
    senml_percent: Literal["ratio", "percent"] | None = None
    """The RFC's `%` is a ratio from 0 to 1, but senders differ. Without this, only a value above 1 is unambiguous."""

    channel: str | None = None
    name_key: str | None = None
    value_key: str = "value"
    unit_key: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("preset") not in get_args(Preset):
            return table
        preset = tomllib.loads(files("mappings").joinpath(f"devices/json-{table['preset']}.toml").read_text("utf-8"))
        tables = [key for key in preset if isinstance(preset[key], dict) and isinstance(table.get(key), dict)]
        return preset | table | {key: preset[key] | table[key] for key in tables}
