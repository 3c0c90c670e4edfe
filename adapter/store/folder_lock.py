"""Keeps a second process out of `state_dir`, and holds the name by which the broker knows this box."""

import fcntl
import os
import secrets
from contextlib import suppress
from pathlib import Path

INSTANCE_FILE = "instance"
"""The file that is locked. It holds the name too, which thus outlives damage to the database."""


class StoreInUse(Exception):
    """Another process has the store."""


class FolderLock:
    def __init__(self, folder: Path) -> None:
        """Create the folder if need be, and lock it, or raise StoreInUse."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = os.open(folder / INSTANCE_FILE, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise StoreInUse(f"{folder} is in use by another vitalgate") from None
        self.instance_id = os.read(self._file, 64).decode(errors="ignore").strip()
        if not self.instance_id:
            self.instance_id = secrets.token_hex(6)
            with suppress(OSError):  # a full disk must not keep the daemon from starting
                self.rename(self.instance_id)

    def rename(self, instance_id: str) -> None:
        """Give the box another name. The file is written in place, since a new file would not be the locked one."""
        os.ftruncate(self._file, os.pwrite(self._file, instance_id.encode(), 0))
        os.fsync(self._file)
        self.instance_id = instance_id

    def close(self) -> None:
        os.close(self._file)
