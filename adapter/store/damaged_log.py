"""Finds damage in the write-ahead log that a kill or a power cut leaves beside the store.

SQLite takes the first frame with a wrong checksum for the end of the log, and drops all later commits without a word.
A discharge could be among them. SQLite's src/wal.c describes the format.
"""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

_HEADER = struct.Struct(">I4xI4x8sII")  # magic, page size, salt, checksum
_FRAME_HEADER = struct.Struct(">4xI8sII")  # the store's size if the frame ends a commit, salt, checksum
_BYTE_ORDER = {0x377F0682: "<", 0x377F0683: ">"}  # by magic, of the words that the checksums add up

_Checksum = tuple[int, int]


class _Log(NamedTuple):
    file: BinaryIO
    byte_order: str
    frame_bytes: int
    salt: bytes
    """Frames with another salt are left over from before the log was last emptied."""


def has_lost_commits(database: Path) -> bool:
    """Whether SQLite would drop a commit that was complete. Nothing may write to the store meanwhile.

    A power cut may tear the last commit, which nobody was told of. Each earlier one was synced, and must be sound.
    """
    path = Path(f"{database}-wal")
    if not path.exists() or path.stat().st_size <= _HEADER.size:
        return False
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        magic, page_bytes, salt, first, second = _HEADER.unpack(header)
        if magic not in _BYTE_ORDER or _add((0, 0), header[:-8], _BYTE_ORDER[magic]) != (first, second):
            return any(any(block) for block in iter(lambda: file.read(65536), b""))
        log = _Log(file, _BYTE_ORDER[magic], _FRAME_HEADER.size + page_bytes, salt)
        commit_ends = _commit_ends(log, path.stat().st_size)
        return len(commit_ends) > 1 and not _is_sound(log, (first, second), commit_ends[-2])


def _commit_ends(log: _Log, size: int) -> list[int]:
    """The offset after each frame that says that it ends a commit."""
    ends = []
    for end in range(_HEADER.size + log.frame_bytes, size + 1, log.frame_bytes):
        log.file.seek(end - log.frame_bytes)
        ends_commit, salt, _, _ = _FRAME_HEADER.unpack(log.file.read(_FRAME_HEADER.size))
        if ends_commit and salt == log.salt:
            ends.append(end)
    return ends


def _is_sound(log: _Log, checksum: _Checksum, end: int) -> bool:
    """Verify the frames up to an offset. Each one's checksum goes on from that of the one before."""
    log.file.seek(_HEADER.size)
    while log.file.tell() < end:
        frame = log.file.read(log.frame_bytes)
        checksum = _add(checksum, frame[:8] + frame[_FRAME_HEADER.size :], log.byte_order)
        if _FRAME_HEADER.unpack_from(frame)[1:] != (log.salt, *checksum):
            return False
    return True


def _add(checksum: _Checksum, data: bytes, byte_order: str) -> _Checksum:
    first, second = checksum
    for one, other in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second
