"""How every link waits between attempts to connect, and how it names a driver's failure."""

from typing import Any

from tenacity import retry_if_result, wait_exponential

RECONNECT: dict[str, Any] = {
    "retry": retry_if_result(lambda worked: not worked),
    "wait": wait_exponential(multiplier=0.5, max=3),
}
"""Arguments for tenacity. An attempt returns whether its connection worked for a while, which ends the back-off."""
FIRST_PAUSE_S = 0.25
"""The wait after a connection that had worked."""


def crash_cause(error: BaseException) -> str:
    """Where a driver failed. The exception's text may quote the input, so it is left out."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" in {trace.tb_frame.f_globals.get('__name__')} line {trace.tb_lineno}" if trace else ""
    return f"driver crashed: {type(error).__name__}{place}"
