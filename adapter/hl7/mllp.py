"""MLLP framing: 0x0B, the message, 0x1C 0x0D."""

_START, _END = b"\x0b", b"\x1c"


class FrameTooLong(ValueError):
    pass


def frame(message: bytes) -> bytes:
    return _START + message + _END + b"\r"


class Deframer:
    """Collects whole messages from a stream, skipping whatever lies between frames."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The messages that `data` completes. After FrameTooLong the stream is not to be read further."""
        self._buffer += data
        if _END in data:
            *ended, self._buffer = self._buffer.split(_END)
        else:
            ended = []
        if any(len(piece) > self._limit for piece in (*ended, self._buffer)):
            raise FrameTooLong(f"frame longer than {self._limit} bytes")
        return [bytes(piece.rpartition(_START)[2]) for piece in ended if _START in piece]
