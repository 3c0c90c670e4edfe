"""How fast a backlog goes out."""

import subprocess

from benchmarks.load import outage
from benchmarks.peers import messagefoundry
from benchmarks.receiver import Tally
from benchmarks.report import figure, require, target
from benchmarks.rig import Rig, free_port, on_contenders_core, usage_once_idle, wait_for
from benchmarks.versions import Version, both_versions

DRAINED = 20_000


def drain() -> None:
    """20,000 queued messages over MLLP, one in flight, beside a bare socket loop and 1,000 through MessageFoundry"""
    release, current = both_versions()
    rounds = [(_daemon(release), tally := _daemon(current), _bare_loop(tally.sample)) for _ in range(3)]
    earlier, ours, bare = (max(each.rate for each in tallies) for tallies in zip(*rounds, strict=True))
    peer = _messagefoundry(rounds[0][1].sample).rate
    rates = {
        "bare loop": bare,
        f"MessageFoundry {messagefoundry.VERSION}": peer,
        release.name: earlier,
        current.name: ours,
    }
    for name, rate in rates.items():
        figure(name, f"{rate:6,.0f} messages a second, {rate / bare:.3f} of the bare loop")
    target(f"against {release.name}", f"{ours / earlier:.2f}", "at least 1.8", ours >= 1.8 * earlier)


def _daemon(version: Version) -> Tally:
    with Rig(version) as rig:
        rig.fill(outage(DRAINED))
        receiver = rig.start_receiver()
        rig.start_daemon()
        wait_for(lambda: receiver.tally().vitals >= DRAINED)
        tally = receiver.tally()
        require(tally.distinct == tally.vitals == DRAINED, "the backlog did not arrive exactly once")
        return tally


def _bare_loop(message: bytes) -> Tally:
    with Rig() as rig:
        receiver, client = rig.start_receiver(), rig.connect(rig.engine_port)
        with on_contenders_core():
            for _ in range(DRAINED):
                client.send(message)
        return receiver.tally()


def _messagefoundry(message: bytes, count: int = 1000) -> Tally:
    """Queue copies of vitalgate's message while the receiver is down, and then start the receiver."""
    with Rig() as rig:
        command = messagefoundry.command(rig.folder, port := free_port(), rig.engine_port, free_port())
        process = rig.start_contender(command, cwd=rig.folder, stdout=subprocess.DEVNULL)
        client, message_id = rig.connect(port), message.split(b"|")[9]
        for number in range(count):
            client.send(message.replace(message_id, b"%d" % number))
        usage_once_idle(process.pid)  # it routes a message after acknowledging it
        receiver = rig.start_receiver()
        wait_for(lambda: receiver.tally().distinct == count, at_most_s=120)
        return receiver.tally()
