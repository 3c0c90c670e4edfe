"""The `vitalgate` command."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from adapter.cli.options import CONFIG_VARIABLE, DEFAULT_CONFIG
from adapter.core.errors import Failure, UsageError
from adapter.core.text import printable

# Each is a module of `adapter.cli`, with a function or a Typer group of the same name.
COMMANDS = (
    *("run", "demo", "init", "check", "spec", "status", "patient", "queue", "explain", "replay"),
    *("acknowledge", "runbook", "audit", "export", "backup", "restore"),
    *("ports", "probe", "decode", "simulate", "receive"),
)
_POLLED = (["status"], ["status", "--json"])
"""The command lines that a hospital's monitoring runs all day."""
_WRITE_FAILED = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    _replace_closed_streams()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale that lacks a letter must not end a command
    try:
        _run(_polled_status if sys.argv[1:] in _POLLED else _any_command)
    except (UsageError, Failure) as error:
        print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _any_command() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_vitalgate)
    # The daemon should not pay, in memory and start-up, for the imports of every other command.
    needed = [word for word in sys.argv[1:2] if word in COMMANDS] or ([] if sys.argv[1:] == ["--version"] else COMMANDS)
    for name in needed:
        command = getattr(import_module(f"adapter.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    app(prog_name="vitalgate")


def _polled_status() -> None:
    """Run `status` without Typer's parser, which takes nearly as long to load as all the rest."""
    from adapter.cli.status import status

    status(Path(os.environ.get(CONFIG_VARIABLE) or DEFAULT_CONFIG), as_json="--json" in sys.argv)


def _run(command: Callable[[], None]) -> None:
    """Run the command. If what it writes does not fit on the disk, say so, since the file will be cut short."""
    try:
        try:
            command()
        finally:
            with suppress(BrokenPipeError):  # the reader has seen enough, as `head` does
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (*_WRITE_FAILED, errno.EPIPE):
            raise
        with suppress(OSError):  # or Python would try the rest again at exit
            sys.stdout.close()
        if error.errno == errno.EPIPE:
            sys.exit(1)
        raise Failure(f"{error.filename or 'the output'} is incomplete: {error.strerror}") from None


def _replace_closed_streams() -> None:
    """Put the null device in place of a standard stream that the calling script has closed."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: PTH123, SIM115
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115


def _show_version(asked: bool) -> None:
    if asked:
        from importlib import metadata  # it would be a fifth of the time that `status` takes

        print("vitalgate", metadata.version("vitalgate"))
        raise typer.Exit


def _vitalgate(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Bedside vitals to the hospital's chart, as HL7 v2 or FHIR."""
