"""The `options` table of a BIS monitor."""

from typing import Literal

from adapter.driver import Section


class BisOptions(Section):
    protocol: Literal["ascii", "binary"] = "ascii"
    """As set on the monitor. It chooses the requests; either form of answer is read."""
