"""Compresses short values that have much text in common."""

import zlib


class Compression:
    """zlib with a dictionary of the common text.

    The dictionary is part of the store's format: what was stored with one cannot be read with another.
    """

    def __init__(self, dictionary: bytes) -> None:
        self._dictionary = dictionary
        # zlib's usual window and tables take longer to set up than a value takes to compress.
        self._prepared = zlib.compressobj(level=1, wbits=13, memLevel=3, zdict=dictionary)

    def pack(self, value: bytes) -> bytes:
        compressor = self._prepared.copy()
        return compressor.compress(value) + compressor.flush()

    def unpack(self, stored: bytes) -> bytes:
        """Give the value back, or nothing if it is damaged: SQLite does not notice damage inside a value.

        It also reads what was compressed without a dictionary, as the messages of format 1 were.
        """
        decompressor = zlib.decompressobj(zdict=self._dictionary)
        try:
            value = decompressor.decompress(stored)
        except (zlib.error, TypeError):
            return b""
        return value if decompressor.eof else b""  # zlib verifies its checksum only at the end
