"""MessageFoundry, an interface engine, set up to pass HL7 from one MLLP port to another through its durable queue."""

from pathlib import Path

from benchmarks.versions import install

VERSION = "0.2.1"
_ROUTE = """
import messagefoundry as mf

retry = mf.RetryPolicy(backoff_seconds=0.5, max_backoff_seconds=0.5)
mf.inbound("beds", mf.MLLP(port={in_port}), router="all")
mf.outbound("engine", mf.MLLP(host="127.0.0.1", port={out_port}), retry=retry)
mf.router("all")(lambda message: ["forward"])
mf.handler("forward")(lambda message: mf.Send("engine", message))
"""


def command(folder: Path, in_port: int, out_port: int, api_port: int) -> list[str]:
    """Give the command to run in `folder`. It installs MessageFoundry under build/ on first use."""
    program = install("messagefoundry", f"messagefoundry=={VERSION}") / "messagefoundry"
    (folder / "config").mkdir()
    (folder / "config" / "route.py").write_text(_ROUTE.format(in_port=in_port, out_port=out_port))
    # By default it does not sync each commit, as vitalgate does.
    (folder / "messagefoundry.toml").write_text('[store]\nsynchronous = "full"\n')
    return [str(program), "serve", "--config", "config", "--env", "dev", "--port", str(api_port), "--log-level=ERROR"]
