"""Tells the audit log that a command takes patient data out of the store."""

from pathlib import Path

from adapter.cli.output import warn
from adapter.cli.user import current_user
from adapter.core.errors import Failure
from adapter.service.control import ask


def record_data_taken(folder: Path, action: str, detail: str, bed: str = "") -> None:
    """Note an export or a backup in the audit log.

    If that fails, warn and go on: a failing disk is when they are needed most.
    """
    try:
        ask(folder, "record", user=current_user(), action=action, detail=detail, bed=bed)
    except Failure as error:
        warn(f"This {action} is not in the audit log: {error}")
