"""The vendor's code tables, from `mappings/devices/`. A code that is not listed keeps a name of its own."""

from adapter.driver import shipped_table


def _table(name: str, key: str) -> dict[int, dict[str, str]]:
    return {int(row[key], 16): row for row in shipped_table(f"devices/philips-intellivue-{name}.csv")}


_NUMERICS = _table("numerics", "physio_id")
NUMERICS = {physio_id: row["channel"] for physio_id, row in _NUMERICS.items()}
EPISODIC = {row["channel"] for row in _NUMERICS.values() if row["episodic"]}
WAVES = {physio_id: row["channel"] for physio_id, row in _table("waves", "physio_id").items()}
WAVE_IDS = {channel: physio_id for physio_id, channel in WAVES.items()}
UNITS = {code: row["ucum"] for code, row in _table("units", "code").items()}
ALARMS = _table("alarms", "code")


def numeric_name(physio_id: int) -> str:
    return NUMERICS.get(physio_id) or f"philips_{physio_id:04x}"


def wave_name(physio_id: int) -> str:
    return WAVES.get(physio_id) or f"philips_{physio_id:04x}_wave"


def unit_name(code: int) -> str:
    return UNITS.get(code) or f"philips_unit_{code:04x}"
