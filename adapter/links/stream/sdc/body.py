"""Reads the body of a report, within a limit.

The library would read a body of any size. If a chunked one is cut off, it goes on reading until memory is full.
"""

import gzip
from collections.abc import Mapping
from io import BufferedIOBase, BytesIO
from types import SimpleNamespace

from sdc11073.httpserver.httpreader import HTTPReader

MAX_REPORT_MB = 8
ENCODING = "gzip"
"""The one compression that the provider is offered."""
_MAX_BYTES = MAX_REPORT_MB * 1_000_000


class BadBodyError(Exception):
    """Its text says in our own words what is wrong with the report."""


def read_body(headers: Mapping[str, str], stream: BufferedIOBase) -> bytes:
    """Read a request's body, and decompress it. The names in `headers` are in lower case."""
    framing = {name: value for name, value in headers.items() if name != "content-encoding"}
    body: bytes = HTTPReader.read_request_body(SimpleNamespace(headers=framing, rfile=_WholeReads(stream))) or b""
    if "content-encoding" in headers:
        if headers["content-encoding"].lower() != ENCODING:
            raise BadBodyError(f"a report has a compression other than {ENCODING}")
        body = gzip.GzipFile(fileobj=BytesIO(body)).read(_MAX_BYTES + 1)
        _require_within_limit(len(body))
    return body


class _WholeReads:
    """A stream that gives all that is asked of it, or raises."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self._asked = stream, 0

    def read(self, size: int) -> bytes:
        if size < 0:
            raise BadBodyError("a report has a negative length")
        self._asked += size
        _require_within_limit(self._asked)
        if len(data := self._stream.read(size)) < size:
            raise BadBodyError("a report was cut off")
        return data


def _require_within_limit(size: int) -> None:
    if size > _MAX_BYTES:
        raise BadBodyError(f"a report is larger than {MAX_REPORT_MB} MB")
