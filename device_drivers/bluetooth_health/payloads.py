"""Takes a notification, and the name of its characteristic, out of what a gateway publishes.

Only the plain bytes will do. The default decoding of esp32-ble2mqtt ignores the flags and garbles values, so it is
refused.
"""

import base64
import re
from codecs import BOM_UTF8
from typing import Any

import msgspec

from device_drivers.bluetooth_health.characteristics import Characteristic, find_characteristic
from device_drivers.bluetooth_health.fields import Unusable
from device_drivers.bluetooth_health.options import BluetoothOptions, Encoding

LONGEST_PAYLOAD = 8192
CHARACTERISTIC = "characteristic"
"""The name of the topic level, and of the JSON key, that says which characteristic a notification is of."""
_KEYS_THAT_NAME_AN_ENCODING: tuple[Encoding, ...] = ("hex", "base64", "decimal")
_HEX_SEPARATOR = re.compile(r"0[xX]|[-:,\s]", re.ASCII)
_DECIMAL_BYTES = re.compile(r"\d{1,3}(?:(?:\s*,\s*|\s+)\d{1,3})*", re.ASCII)


def unwrap(payload: bytes, topic_level: str | None, options: BluetoothOptions) -> tuple[Characteristic, bytes]:
    if len(payload) > LONGEST_PAYLOAD:
        raise Unusable("payload too large")
    if options.encoding == "raw":
        return _characteristic(topic_level, options.characteristic), payload
    text = payload.removeprefix(BOM_UTF8).strip()
    document = _json_object(text) if text.startswith(b"{") else {}
    characteristic = _characteristic(topic_level, options.characteristic, document.get(CHARACTERISTIC))
    if options.encoding and not options.key and not document:
        return characteristic, _to_bytes(text.decode("ascii", "replace").strip('"'), options.encoding)
    for encoding in [options.encoding] if options.encoding else _KEYS_THAT_NAME_AN_ENCODING:
        if (key := options.key or encoding) in document:
            return characteristic, _to_bytes(document[key], encoding)
    raise Unusable("no notification found in the payload: check the options encoding and key")


def _json_object(text: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise Unusable("not valid JSON") from None


def _characteristic(*spellings: object) -> Characteristic:
    named = {find_characteristic(str(spelling)) for spelling in spellings if spelling is not None}
    if not named:
        raise Unusable("nothing names the characteristic: capture it from the topic, or set the option")
    if len(named) > 1:
        raise Unusable("topic, payload and options name different characteristics")
    if not (characteristic := named.pop()):
        raise Unusable("a characteristic that is not read")
    return characteristic


def _to_bytes(written: object, encoding: Encoding) -> bytes:
    try:
        match written, encoding:
            case str(text), "hex":
                return b"".join(map(bytes.fromhex, _HEX_SEPARATOR.split(text)))
            case str(text), "base64":
                return base64.b64decode(text, validate=True)
            case str(text), "decimal" if _DECIMAL_BYTES.fullmatch(text.strip("[] \r\n")):
                return bytes(map(int, re.findall(r"\d+", text)))
            case list(numbers), "decimal" if all(type(number) is int for number in numbers):
                return bytes(numbers)
    except ValueError:
        pass
    raise Unusable(f"the notification is not plain bytes in {encoding}")
