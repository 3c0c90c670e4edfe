"""The characteristics that are known, and the ways in which gateways spell them."""

from enum import StrEnum

from adapter.driver import shipped_table

_LONG_UUID = "0000{}-0000-1000-8000-00805f9b34fb"


class Characteristic(StrEnum):
    HEART_RATE = "2A37"
    BLOOD_PRESSURE = "2A35"
    TEMPERATURE = "2A1C"
    OXIMETER_SPOT_CHECK = "2A5E"
    OXIMETER_CONTINUOUS = "2A5F"
    INTERMEDIATE_CUFF_PRESSURE = "2A36"
    INTERMEDIATE_TEMPERATURE = "2A1E"


def find_characteristic(spelling: str) -> Characteristic | None:
    """The characteristic with this short UUID, long UUID or name, in any letter case."""
    return _BY_SPELLING.get(_plain(spelling))


def _plain(spelling: str) -> str:
    return spelling.strip().casefold().removeprefix("0x").replace("-", "").replace("_", "")


_BY_SPELLING = {
    _plain(spelling): Characteristic(row["uuid"])
    for row in shipped_table("devices/bluetooth-characteristics.csv")
    for spelling in (row["uuid"], _LONG_UUID.format(row["uuid"]), *row["names"].split())
}
