"""The kinds of problem, each with the first thing to do about it. Each has a section in docs/runbooks.md."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    """A kind's value is its next step, and a command that helps with it. `{}` stands for what the problem is about."""

    DAEMON_DOWN = "Read why it stopped, then start it.", "journalctl -u vitalgate -n 50"
    CONFIGURATION = "Correct the file, check it, then reload.", "vitalgate check"
    BOX_CLOCK = "Set the box's clock, and check its time server.", "timedatectl"
    ADT_FEED = "Tell the team that runs the ADT feed, and assign new patients by hand meanwhile.", ""
    STATUS_PAGE = "Free the port, or change web.listen and reload.", ""
    INPUT_REFUSED = "Correct the sender, or the limit or option that is named, and reload.", ""
    RULE_FAILING = "Do not rely on this rule. Correct its function, then restart.", ""
    RULE_CANNOT_FIRE = "Do not rely on this rule there. Have the device send more often, or change the rule.", ""

    DISK_FULL = "Free some space on the disk, or end the outage that is filling it.", ""
    STORE_FAILING = "Check that the disk has room and can be written.", "journalctl -k -p warning"
    STORE_DAMAGED = "Check who is in each bed, then move the damaged file away.", "vitalgate patient list"
    DATA_LOST = "Tell the ward which period is missing from the chart.", ""

    DESTINATION_DOWN = "Ask the receiver's team whether it is running, and check the network.", ""
    LOGIN_REFUSED = "Renew the credentials or permissions with the receiver's team, then reload.", ""
    DESTINATION_REFUSING = "The network works. Tell the receiver's team what it answers.", "vitalgate queue list"
    DESTINATION_STALLED = "Deal with any other problem first. If there is none, restart vitalgate.", ""
    DESTINATION_REMOVED = "Put it back in the configuration, or discard its messages.", "vitalgate queue list -d {}"
    PATIENT_UNKNOWN = "Ask the receiver's team to register the patient, or correct the id.", "vitalgate queue list"
    PARKED = "Have the cause mended, then send them again.", "vitalgate queue resend --all -d {}"
    HELD = "Find their beds or devices, and record whose they were.", "vitalgate queue list -d {}"

    LINK_DOWN = "Check the cable, the network or the broker.", "vitalgate check --connect"
    DEVICE_SILENT = "Check that the device is on and plugged in. If the bed is empty, release it.", ""
    DEVICE_GARBLED = "Compare the device's output settings with its driver and baud rate.", ""
    WRONG_DEVICE = "Put the right device back, or change serial_number and reload.", ""
    NO_SIGNAL = "Check the patient and the sensor.", ""
    DEVICE_CLOCK = "Set the device's clock.", ""

    BED_IN_DOUBT = "Ask the ward who is in the bed, and assign them.", "vitalgate patient assign {} ID --since TIME"
    DEVICE_IN_DOUBT = "Ask the ward who wears it, and attach it.", "vitalgate patient attach {} ID --since TIME"
    NO_PATIENT = "Ask the ward whose readings these are, and record it.", "vitalgate patient list"
    WRONG_PATIENT = "Tell the ward at once, then retract the messages.", "vitalgate patient misplaced"

    def __init__(self, next_step: str, command: str) -> None:
        self.next_step, self.command = next_step, command

    @property
    def runbook(self) -> str:
        """The anchor of its section in docs/runbooks.md, which also begins the key of each such problem."""
        return self.name.lower().replace("_", "-")


class Problem(NamedTuple):
    """Something that needs a person. None of its fields may hold patient data."""

    kind: Kind
    about: str
    """The name that tells it from other problems of its kind; empty if there can be only one."""
    text: str
    facts: Collection[str] = ()
    number: int = 0
    """A new fact, or a higher number of messages, is a change, which ends an acknowledgement."""
    devices: Collection[str] = ()
    """The devices that are shown as needing attention because of it."""
    age_s: float | None = None
    """How long it has lasted, if that is known. Otherwise it starts when it is first reported."""

    @property
    def key(self) -> str:
        """It stays the same for as long as the problem lasts, also across restarts."""
        return f"{self.kind.runbook}:{self.about}" if self.about else self.kind.runbook
