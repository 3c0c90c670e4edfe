"""Who is running a command, for the audit log."""

import getpass
import os
from contextlib import suppress

from adapter.core.text import printable


def current_user() -> str:
    """The login name; under sudo, that of the person who ran sudo."""
    with suppress(KeyError, OSError):
        return printable(os.environ.get("SUDO_USER") or getpass.getuser())
    return f"uid {os.getuid()}"
