"""Framing for protocols whose frames end in a terminator."""

import re

from adapter.driver.outputs import Fault


class Splitter:
    """Cuts a byte stream into whole frames of at most `limit` bytes; by default, into lines."""

    def __init__(self, limit: int, terminator: bytes = rb"[\r\n]") -> None:
        self._limit = limit
        self._terminator = re.compile(terminator)
        self._partial = b""
        self._overlong = False

    def feed(self, data: bytes) -> list[bytes | Fault]:
        """The non-empty frames that `data` completes, and one fault for each frame that passes the limit."""
        *frames, self._partial = self._terminator.split(self._partial + data)
        if self._overlong and frames:
            del frames[0]
            self._overlong = False
        found = [frame if len(frame) <= self._limit else Fault("frame too long") for frame in frames if frame]
        if len(self._partial) > self._limit + _LONGEST_TERMINATOR:
            if not self._overlong:
                found.append(Fault("frame too long"))
            self._partial, self._overlong = self._partial[-_LONGEST_TERMINATOR:], True
        return found


_LONGEST_TERMINATOR = 8
