import zlib

import pytest

from adapter.store.payloads import pack, unpack

MESSAGE = b"MSH|^~\\&|vitalgate|GENERAL\rOBX|3|NM|147842^MDC_ECG_HEART_RATE^MDC|1.1.0.147842|71\r"
STORED = bytes.fromhex("582831c39c1ef30dc66862403d0db6da186c37f1b5a0b9212f005ce7189f")


@pytest.mark.parametrize("payload", [MESSAGE, bytes(range(256)) * 400])
def test_a_message_comes_back_byte_for_byte(payload):
    assert unpack(pack(payload)) == payload


@pytest.mark.parametrize("stored", [zlib.compress(MESSAGE, 1), STORED], ids=["format 1", "format 2"])
def test_a_message_that_a_release_stored_can_still_be_read(stored):
    assert unpack(stored) == MESSAGE


def test_a_message_that_is_cut_off_or_changed_never_reads_as_another():
    for at in range(len(STORED)):
        assert unpack(STORED[:at]) == b""
        assert unpack(STORED[:at] + bytes([STORED[at] ^ 1]) + STORED[at + 1 :]) in (b"", MESSAGE)
    assert unpack("text") == unpack(7) == b""
