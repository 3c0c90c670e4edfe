"""The demo as it is seen: plain lines in a pipe; in a terminal, coloured ones above a live board."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from adapter.core.text import printable
from adapter.simulation.demo.hospital import EHR, ENGINE
from adapter.simulation.demo.narrator import Line

_STYLES = {"demo": "bold", "event": "bold red", "outage": "bold yellow", "log": "yellow", "hl7": "dim"}
_STYLES |= {ENGINE: "cyan", EHR: "green"}


class Row(NamedTuple):
    """One line of the board."""

    name: str
    kind: str
    state: str
    trouble: str = ""


class PlainScreen:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def show(self, lines: Iterable[Line], board: Iterable[Row], progress: float) -> None:
        for at, topic, text in lines:
            print(f"{at:%H:%M:%S} {topic:<6} {printable(text)}", flush=True)


class LiveScreen:
    def __init__(self, console: Console) -> None:
        self._live = Live(console=console, auto_refresh=False, transient=True)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, lines: Iterable[Line], board: Iterable[Row], progress: float) -> None:
        story = Table.grid(padding=(0, 1))
        story.add_column(style="dim", no_wrap=True)
        story.add_column(width=6)
        story.add_column(overflow="fold")
        for at, topic, text in lines:
            if topic != "read":  # the board has the values
                story.add_row(f"{at:%H:%M:%S}", *(Text(printable(t), _STYLES[topic]) for t in (topic, text)))
        if story.rows:
            self._live.console.print(story)

        table = Table.grid(padding=(0, 2))
        for name, kind, state, trouble in board:
            alert = (f"{printable(trouble)}  " if trouble else "", "bold red")
            table.add_row(Text(name, "bold"), Text(kind, "dim"), Text.assemble(alert, state))
        self._live.update(Group("", table, ProgressBar(1, progress)), refresh=True)


Screen = PlainScreen | LiveScreen
