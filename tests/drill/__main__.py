import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.drill.drill import Drill
from tests.drill.judge import events_of, judge


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def main():
    parser = ArgumentParser(prog="python -m tests.drill", description="Kill the daemon often, and count what arrives.")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments, started = parser.parse_args(), time.monotonic()
    with TemporaryDirectory() as folder:
        drill = Drill(Path(folder), arguments.seed).run(arguments.kills)
    receipts = drill.engine.receipts
    faults = judge(drill.published, receipts)
    print(f"seed {arguments.seed}, {time.monotonic() - started:.0f} s")
    print(f"kills: {listed(drill.blows)}")
    print(f"answers: {listed(drill.engine.habits)}")
    print(f"payloads published: {len(drill.published)}, which call for {len(list(events_of(drill.published)))} events")
    print(f"messages received: {len(receipts)}, of which {len(receipts) - len({r.payload for r in receipts})} repeats")
    print(f"faults: {listed(faults) or 'none'}")
    return bool(faults)


raise SystemExit(main())
