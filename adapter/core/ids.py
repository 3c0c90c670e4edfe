"""Identifiers derived from content, so that the same thing gets the same id after any restart."""

from hashlib import blake2b

_BASE32 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567" * 8
"""A character for each value of a byte. `base64.b32encode` takes several times as long as the hash."""


def digest(*parts: object) -> str:
    """A hash of the parts in 20 letters and digits (100 bits), the most that MSH-10 holds in every HL7 version."""
    return blake2b(repr(parts).encode(), digest_size=20).digest().translate(_BASE32).decode()
