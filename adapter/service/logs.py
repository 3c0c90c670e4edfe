"""The daemon's log: one line for each record, on standard error, with repeated lines thinned."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import TextIO

from adapter.core.text import counted, printable

WINDOW_S = 60
MOST_EQUAL = 20
"""How often the very same line is written in one window."""
MOST_ALIKE = 300
"""How many lines of one wording are written in one window, whichever devices or messages they name."""
_SYSLOG_LEVELS = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class ThinningHandler(logging.Handler):
    """Leaves out the lines that repeat too often, and says at the end of each window how many those were."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._output = logging.StreamHandler(stream)
        self._output.setFormatter(_Formatter())
        self._clock, self._window_ends_s = clock, clock() + WINDOW_S
        self._written: Counter[object] = Counter()
        self._left_out: dict[object, tuple[int, logging.LogRecord]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.end_window_if_due()
        wording = record.pathname, record.lineno, record.levelno
        line = wording, str(record.msg), repr(record.args)
        if self._written[line] < MOST_EQUAL and self._written[wording] < MOST_ALIKE:
            self._written.update((line, wording))
            self._output.emit(record)
        else:
            self._left_out[wording] = self._left_out.get(wording, (0,))[0] + 1, record

    def end_window_if_due(self) -> None:
        if self._clock() >= self._window_ends_s:
            self.flush()

    def flush(self) -> None:
        """End the window. The logging module calls this at exit."""
        self.acquire()
        try:
            for count, last in self._left_out.values():
                text = f"{counted(count, 'repeated line')} left out; the last was: {last.getMessage()}"
                self._output.emit(logging.LogRecord(last.name, last.levelno, "", 0, text, None, None))
            self._left_out.clear()
            self._written.clear()
            self._window_ends_s = self._clock() + WINDOW_S
        finally:
            self.release()


class _Formatter(logging.Formatter):
    """One line a record. The journal adds its own time, and reads the level from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        line = printable(f"{record.levelname} {record.getMessage()}")
        if record.exc_info and record.exc_info[0]:  # an exception's text may quote patient data
            line += f" ({record.exc_info[0].__name__})"
        if "JOURNAL_STREAM" in os.environ:
            return f"<{_SYSLOG_LEVELS.get(record.levelno, 3)}>{line}"
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {line}"
