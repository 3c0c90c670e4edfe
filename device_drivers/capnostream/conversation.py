"""What the driver asks of the monitor, and when.

The monitor finds the host's speed from repeated Enable commands, and answers one with its identity. Only then does it
take Start. It needs no keep-alive. After a silence it may have restarted or been swapped, so all begins again with
Enable. Other commands change alarm limits, silence alarms or stop live data, and none is sent.
"""

from enum import Enum, auto

from device_drivers.capnostream.framing import Frame
from device_drivers.toolbox.state_machine import Event, StateTable

ENABLE = Frame(1).to_bytes()
DISABLE = Frame(2).to_bytes()
START = Frame(4).to_bytes()
STOP = Frame(5).to_bytes()


class State(Enum):
    CLOSED = auto()
    ENABLING = auto()
    STARTING = auto()
    STREAMING = auto()


STATE_TABLE = StateTable(
    initial=State.CLOSED,
    transitions={
        (State.CLOSED, Event.OPENED): (State.ENABLING, [ENABLE]),
        (State.ENABLING, Event.IDENTIFIED): (State.STARTING, [START]),
        (State.ENABLING, Event.TIMED_OUT): (State.ENABLING, [ENABLE]),
        (State.ENABLING, Event.CLOSING): (State.CLOSED, [DISABLE]),
        (State.STARTING, Event.DATA): (State.STREAMING, []),
        (State.STARTING, Event.TIMED_OUT): (State.ENABLING, [ENABLE]),
        (State.STARTING, Event.CLOSING): (State.CLOSED, [STOP, DISABLE]),
        (State.STREAMING, Event.DATA): (State.STREAMING, []),
        (State.STREAMING, Event.TIMED_OUT): (State.ENABLING, [ENABLE]),
        (State.STREAMING, Event.CLOSING): (State.CLOSED, [STOP, DISABLE]),
    },
    # The monitor takes one command at a time and may need 1 s to answer it.
    timeouts_ms={State.ENABLING: 1200, State.STARTING: 4000, State.STREAMING: 4000},
)
