"""A small disk that can really be filled."""

import errno
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.needs import unavailable


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        unavailable("needs the right to mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def fill_up(file):
    with file.open("ab", buffering=0) as ballast, pytest.raises(OSError) as raised:
        while True:
            ballast.write(bytes(65536))
    assert raised.value.errno == errno.ENOSPC
