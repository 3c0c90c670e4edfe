import asyncio
import socket
import subprocess
import sys

import pytest
import trustme
import typer
from typer.testing import CliRunner

from adapter.cli.receive import receive
from adapter.core.errors import UsageError
from tests.destinations.hl7.samples import destination, encode, vitals
from tests.support.needs import ROOT


async def exchange(url, payload, ca_file):
    sender = destination(url=url, tls={"ca_file": ca_file}).make_sender(None)
    outcome = await sender.send("MESSAGE1", payload)
    await sender.close()
    return outcome


def test_it_prints_what_it_gets_and_answers_as_told(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    options = ["--listen", "127.0.0.1:0", "--answer", "ae", "--cert-file", tmp_path / "server.pem"]
    command = [sys.executable, "-m", "adapter", "receive", *options]
    with subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = process.stderr.readline().split()[-1]
            outcome = asyncio.run(exchange(url, encode(vitals()) + b"NTE|\x1b[2J\n-> AA\r", tmp_path / "ca.pem"))
        finally:
            process.terminate()
        printed, complaints = process.communicate()
    assert (outcome.code, process.returncode, complaints) == ("AE", 0, "")
    assert printed.splitlines()[2] == "PV1|1|I|ICU^07"
    assert printed.endswith("NTE|\\x1b[2J\\n-> AA\n-> AE\n\n")


def run(*options):
    app = typer.Typer()
    app.command()(receive)
    CliRunner().invoke(app, options, catch_exceptions=False)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--listen", "2575", "not an address"),
        ("--delay", "3", "not a duration"),
        ("--ca-file", "x", "need --cert-file"),
    ],
)
def test_a_wrong_option_is_named(option, value, message):
    with pytest.raises(UsageError, match=message):
        run(option, value)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="already in use"):
        run("--listen", f"127.0.0.1:{taken.getsockname()[1]}")
