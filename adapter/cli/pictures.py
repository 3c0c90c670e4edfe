"""What the commands with `--plot` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from adapter.core.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")


@contextmanager
def preparing_plot(file: Path) -> Iterator[None]:
    """Check the file's name. Import what draws inside the block, so that a missing matplotlib is explained."""
    if file.suffix[1:].lower() not in _FORMATS:
        raise UsageError(f"--plot {file}: the name must end in .{', .'.join(_FORMATS)}")
    try:
        yield
    except ModuleNotFoundError:
        raise UsageError("--plot needs matplotlib: in a clone of vitalgate, run pip install '.[plot]'") from None


def save_plot(figure: "Figure", file: Path) -> None:
    try:
        figure.savefig(file, dpi=110)
    except OSError as error:
        raise UsageError(f"--plot {file}: {error.strerror}") from None
