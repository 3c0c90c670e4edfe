"""The states of a device's clock, and every way from one to another.

Old times alone prove nothing, since a backlog has them too. But a backlog catches up, while a wrong clock stays as far
behind as it was. So a clock whose times lag is *watched*, and still believed, until its pace shows which it is. If its
time has just gone far back, it is *undecided*, and its frames wait those few seconds. In each of the four faults the
time of arrival is charted instead, until the clock agrees with the box's again.
"""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    TRUSTED = "trusted"
    WATCHED = "watched"
    UNDECIDED = "undecided"
    AHEAD = "its clock runs ahead"
    BEHIND = "its clock runs behind"
    STEPPED_BACK = "its clock stepped back"
    IMPOSSIBLE = "its clock shows a time that cannot be"


class Finding(Enum):
    """What one frame's time, or the lack of further frames, shows."""

    IN_STEP = auto()
    LAGS = auto()
    WENT_FAR_BACK = auto()
    FELL_SILENT = auto()
    STAYS_BACK = auto()
    STAYS_BEHIND = auto()
    RUNS_AHEAD = auto()
    CANNOT_BE = auto()
    AGREES_AGAIN = auto()
    CARRIES_ON = auto()
    """It goes on from where it was before one absurd time."""


BELIEVED = (State.TRUSTED, State.WATCHED, State.UNDECIDED)
FAULTS = (State.AHEAD, State.BEHIND, State.STEPPED_BACK, State.IMPOSSIBLE)

TRANSITIONS: dict[Finding, tuple[tuple[State, ...], State]] = {
    # finding: (the states in which it counts, the state that follows)
    Finding.IN_STEP: (BELIEVED, State.TRUSTED),
    Finding.LAGS: (BELIEVED, State.WATCHED),
    Finding.WENT_FAR_BACK: (BELIEVED, State.UNDECIDED),
    Finding.FELL_SILENT: ((State.UNDECIDED,), State.WATCHED),
    Finding.STAYS_BACK: ((State.WATCHED, State.UNDECIDED), State.STEPPED_BACK),
    Finding.STAYS_BEHIND: ((State.WATCHED, State.UNDECIDED), State.BEHIND),
    Finding.RUNS_AHEAD: ((*BELIEVED, *FAULTS), State.AHEAD),
    Finding.CANNOT_BE: ((*BELIEVED, *FAULTS), State.IMPOSSIBLE),
    Finding.AGREES_AGAIN: (FAULTS, State.TRUSTED),
    Finding.CARRIES_ON: ((State.AHEAD, State.IMPOSSIBLE), State.TRUSTED),
}
