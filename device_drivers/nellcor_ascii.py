"""Nellcor's real-time printout: a row every two seconds, under headers that recur.

Nothing is ever sent: on some models two stray bytes open a service menu.

The codes LP, LM, SH, PL, PH and LB are in no capture, and rest on manuals and other readers.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from adapter.driver import Driver, Fault, Identity, Output, Section, Splitter
from device_drivers.toolbox.conditions import Condition, alarms_under, load_conditions, readings_under
from device_drivers.toolbox.paced import PacedSimulator

_LONGEST_LINE = 256
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CHANNELS = ("spo2", "pulse", "pulse_amplitude")  # the last is a relative number, and no perfusion index
_ROW = re.compile(
    r"(?P<clock>[ \d]\d-[A-Za-z]{3}-\d\d \d\d:\d\d:\d\d)"
    + "".join(rf" +(?P<{channel}>\d{{1,3}}|---)\*?" for channel in _CHANNELS)
    + r"(?P<codes>( +[A-Z]{2})*)"
)
_TITLE = re.compile(r"([A-Z]+-?\d+\w{0,2}) +VERSION .*")
_OTHER_HEADER = re.compile(r" *(ADULT|NEO|TIME)\b.*")
_USUAL_COLUMNS = (24, 32, 40)
"""Where the three values end. With no checksum, a row that has shifted is the only sign of a lost digit."""
_LIVE_PACE_SLACK_MS = 1000
_CONDITIONS = load_conditions("devices/nellcor-status.csv")


class NellcorSimulator(PacedSimulator[Section]):
    period_ms = 2000

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        cells = ("---" if values.get(channel) is None else f"{values[channel]:.0f}" for channel in _CHANNELS)
        status = "SO" if values.get("spo2") is None else ""
        date = f"{clock:%d}-{_MONTHS[clock.month - 1]}-{clock:%y %H:%M:%S}"
        return "{}{:>6}{:>8}{:>8}    {:17}\r\n".format(date, *cells, status).encode()


class NellcorAscii(Driver[Section]):
    kind = "oximeter"
    simulator = NellcorSimulator

    def __init__(self, options: Section, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(_LONGEST_LINE)
        self._columns: tuple[int, ...] = ()
        self._newest = datetime.min
        self._previous = (datetime.min, 0)

    def possible_channels(self) -> set[str]:
        return set(_CHANNELS)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        outputs: list[Output] = []
        for line in self._lines.feed(data):
            outputs += [line] if isinstance(line, Fault) else self._decode(line.decode("ascii", "replace"), now_ms)
        return outputs

    def _decode(self, line: str, now_ms: int) -> Iterator[Output]:
        if row := _ROW.fullmatch(line.rstrip()):
            yield from self._decode_row(row, now_ms)
        elif title := _TITLE.fullmatch(line):
            yield Identity(model=title[1])
        elif line.strip() and not _OTHER_HEADER.fullmatch(line):
            yield Fault("not a whole row")

    def _decode_row(self, row: re.Match[str], now_ms: int) -> Iterator[Output]:
        time = _time(row["clock"])
        if not self._is_aligned(tuple(map(row.end, _CHANNELS))):
            yield Fault("columns have shifted")
        elif time and not self._is_live(time, now_ms):
            yield Fault("row from the past")
        else:
            values = {channel: None if row[channel] == "---" else float(row[channel]) for channel in _CHANNELS}
            conditions = _conditions(row)
            yield readings_under(conditions, values, time)
            yield alarms_under(conditions, time)

    def _is_aligned(self, columns: tuple[int, ...]) -> bool:
        """Whether the columns are the usual ones or, if those were never seen, the same as in the previous row."""
        expected = self._columns
        if expected != _USUAL_COLUMNS:
            self._columns = columns
        return columns in (expected, _USUAL_COLUMNS)

    def _is_live(self, time: datetime, now_ms: int) -> bool:
        """Whether a row is current. Earlier times are a printed trend, unless they advance in step with real time."""
        previous_time, previous_ms = self._previous
        self._previous = time, now_ms
        step_ms = (time - previous_time).total_seconds() * 1000
        live = time >= self._newest or (step_ms > 0 and abs(step_ms - (now_ms - previous_ms)) < _LIVE_PACE_SLACK_MS)
        if live:
            self._newest = time
        return live


def _conditions(row: re.Match[str]) -> list[Condition]:
    conditions = [_CONDITIONS.get(code) or Condition(f"status {code}") for code in row["codes"].split()]
    explained = {each.alarm.channel for each in conditions if each.alarm}
    starred = [name for name in ("spo2", "pulse") if row.string.startswith("*", row.end(name))]
    return conditions + [_CONDITIONS[f"{name}*"] for name in starred if name not in explained]


def _time(clock: str) -> datetime | None:
    day, month, rest = clock.strip().split("-")
    try:
        # The month goes in as a number, because %b follows the locale.
        return datetime.strptime(f"{day} {_MONTHS.index(month.title()) + 1} {rest}", "%d %m %y %H:%M:%S")
    except ValueError:
        return None
