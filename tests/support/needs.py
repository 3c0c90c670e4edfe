"""Things that a fresh machine may lack: a test that needs one skips there, and fails in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("VITALGATE_SHARED", ROOT.parent / "shared"))


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(name):
    """A capture or recording that belongs to others, and so lies outside the repository."""
    if not SHARED.is_dir():  # in CI too: no script can install it
        pytest.skip("needs third-party captures and recordings; VITALGATE_SHARED names their folder")
    if not (SHARED / name).exists():
        unavailable(f"needs third-party data that is not in the repository: {name}")
    return SHARED / name


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or unavailable(f"needs the program {name}")
