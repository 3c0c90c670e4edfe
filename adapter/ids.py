"""Identifiers derived from content, so that the same thing gets the same id after any restart."""

from base64 import b32encode
from hashlib import blake2b


def digest(*parts: object) -> str:
    """20 letters and digits (100 bits): the most that MSH-10 holds in every HL7 version."""
    return b32encode(blake2b(repr(parts).encode(), digest_size=15).digest()).decode()[:20]
