"""The `options` table of a Bluetooth device: how its gateway writes a notification."""

from typing import Literal, Self

from pydantic import field_validator, model_validator

from adapter.driver import Section
from device_drivers.bluetooth_health.characteristics import Characteristic, find_characteristic

Encoding = Literal["raw", "hex", "base64", "decimal"]


class BluetoothOptions(Section):
    characteristic: Characteristic | None = None
    """For a gateway that names it in neither topic nor payload."""
    encoding: Encoding | None = None
    """It is never guessed, since `16` is a byte in both hex and decimal."""
    key: str | None = None
    """The key of a JSON payload under which the notification stands."""

    @field_validator("characteristic", mode="before")
    @classmethod
    def _in_any_spelling(cls, spelling: object) -> object:
        return find_characteristic(str(spelling)) or spelling

    @model_validator(mode="after")
    def _key_has_a_text_encoding(self) -> Self:
        if self.key and self.encoding in (None, "raw"):
            raise ValueError("key needs an encoding of hex, base64 or decimal")
        return self
