"""`vitalgate receive`: play an interface engine."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from adapter.core.errors import UsageError
from adapter.core.settings import Address, Duration, Tls
from adapter.core.text import printable
from adapter.simulation.engine import Answer, Engine, Received


def receive(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:2575",
    answer: Annotated[
        Answer, typer.Option(case_sensitive=False, help="Acknowledge with this code, stay silent or hang up.")
    ] = Answer.AA,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Do so for each Nth message; the rest get AA.")] = 1,
    delay: Annotated[str, typer.Option(metavar="DURATION", help="Wait so long before answering.")] = "0s",
    cert_file: Annotated[Path | None, typer.Option(help="Use TLS, with this certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(help="The certificate's key, if in a file of its own.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="Demand a client certificate from this authority.")] = None,
) -> None:
    """Play an interface engine: print each HL7 message that comes over MLLP, and answer it."""
    given = {"cert_file": cert_file, "key_file": key_file, "ca_file": ca_file}
    files = {key: str(path) for key, path in given.items() if path}
    if files and not cert_file:
        raise UsageError("--key-file and --ca-file need --cert-file")
    try:
        host, port = TypeAdapter[tuple[str, int]](Address).validate_python(listen)
        delay_ms = TypeAdapter[int](Duration).validate_python(delay)
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    engine = Engine(_show, host, port, Tls.model_validate(files).server_context() if files else None)
    engine.answer, engine.every, engine.delay_ms = answer, every, delay_ms
    asyncio.run(_serve(engine))


async def _serve(engine: Engine) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    try:
        await engine.start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UsageError(f"cannot listen on {engine.host}:{engine.port}: {cause}") from None
    print(f"Listening on {engine.url}", file=sys.stderr, flush=True)
    await stopped.wait()
    await engine.stop()


def _show(message: Received) -> None:
    print(*map(printable, message.segments), f"-> {message.answer}\n", sep="\n", flush=True)
