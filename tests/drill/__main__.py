import asyncio
import logging
import shutil
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.drill import judge
from tests.drill.corruption import KEPT, QUEUED, CorruptionDrill
from tests.drill.drill import Drill
from tests.drill.ward import SERIAL_BED


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def keep_evidence(drill, folder):
    """The timing is never the same twice, so a fault has to be explained from what this run leaves."""
    KEPT.mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "site/log", KEPT / "daemon.log")
    (KEPT / "engine.txt").write_text("".join(f"{receipt}\n" for receipt in drill.engine.receipts))
    print(f"the daemon's log and the engine's messages are in {KEPT}")


def kill(folder, seed, kills):
    drill = Drill(folder, seed).run(kills)
    receipts, faults = drill.engine.receipts, drill.verdict()
    events = len(list(judge.events_of(drill.published)))
    lines = judge.serial_readings(judge.split_off(f"ICU^{SERIAL_BED}", receipts)[1])
    print(f"kills: {listed(drill.blows)}; a full disk made a write fail {drill.full_disk_failures} times")
    print(f"MQTT: {len(drill.beds.published)} payloads, which call for {events} events")
    print(f"HL7 monitor: {len(drill.monitor.published)} reports; ADT: {drill.feed.moves} changes of patient")
    print(f"serial: {len(drill.serial.written)} lines, of which {len(lines)} arrived")
    repeats = len(receipts) - len({it.payload for it in receipts})
    print(f"HL7 engine: {len(receipts)} messages, of which {repeats} repeats; answers: {listed(drill.engine.habits)}")
    for mode, server in drill.fhir.items():
        print(f"FHIR {mode}: {len(server.observations)} Observations; answers: {listed(server.habits)}")
    print(f"discarded, by the daemon's own count: {listed(drill.discarded)}")
    if faults:
        keep_evidence(drill, folder)
    return [f"{name}: {listed(found)}" for name, found in faults.items()]


def corrupt(folder, seed, count):
    logging.disable()  # the daemon runs in this process, and reports each salvage
    drill = asyncio.run(CorruptionDrill(folder).run(range((seed - 1) * count, seed * count)))
    for kind, arrived in drill.arrived.items():
        outcomes = {outcome: n for (of_kind, outcome), n in drill.outcomes.items() if of_kind == kind}
        print(f"{kind}: {listed(outcomes)}; {arrived / QUEUED / sum(outcomes.values()):.1%} of the backlog arrived")
    return list(drill.faults)


def main():
    parser = ArgumentParser(prog="python -m tests.drill", description="Harm the daemon often, and count what arrives.")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--corruptions", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments, has_failed = parser.parse_args(), False
    for part, count in ((kill, arguments.kills), (corrupt, arguments.corruptions)):
        if count:
            started = time.monotonic()
            with TemporaryDirectory() as folder:
                faults = part(Path(folder), arguments.seed, count)
            print(f"seed {arguments.seed}, {time.monotonic() - started:.0f} s")
            print(f"faults: {'; '.join(faults) or 'none'}\n", flush=True)
            has_failed |= bool(faults)
    return has_failed


raise SystemExit(main())
