"""The oximeters' tables and the JSON presets name only what the catalogue has."""

from typing import get_args

import pytest

from adapter.driver import Priority, shipped_table
from device_drivers.json_payload.options import JsonOptions, Preset

CHANNELS = {row["name"] for row in shipped_table("channels.csv")}
EVENTS = {row["mdc_refid"]: row["kind"] for row in shipped_table("events.csv")}


@pytest.mark.parametrize("vendor", ["masimo", "nellcor", "nonin"])
def test_status_tables(vendor):
    for row in shipped_table(f"devices/{vendor}-status.csv"):
        assert row["voids"] in {"", "all", *CHANNELS}
        assert row["channel"] in {"", *CHANNELS}
        assert not row["code"] or EVENTS[row["code"]] == row["alarm"]
        assert row["priority"] in (get_args(Priority) if row["alarm"] else [""])


@pytest.mark.parametrize("preset", get_args(Preset))
def test_presets(preset):
    options = JsonOptions(preset=preset)
    named = {*options.channels.values(), *options.units}
    assert named and named <= CHANNELS
