import time
from argparse import ArgumentParser
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.drill.vm.drill import VmDrill
from tests.drill.vm.image import build_disk, debian
from tests.drill.vm.machine import Machine
from tests.support.mosquitto import Mosquitto
from tests.support.needs import ROOT


def steps(drill, cuts):
    yield drill.starts_at_boot
    yield drill.reads_a_usb_port_in_its_sandbox
    yield drill.reads_the_port_again_after_unplugging
    yield drill.reloads_and_refuses_a_bad_file
    yield drill.is_restarted_by_the_watchdog_when_frozen
    in_turn = drill.survives_a_power_cut_with_a_backlog, drill.survives_a_power_cut_in_a_drain
    yield from islice(cycle((*in_turn, drill.survives_a_power_cut_at_work)), cuts)
    yield drill.has_lost_and_altered_nothing


def main():
    parser = ArgumentParser(prog="python -m tests.drill.vm", description="Try the unit in a Debian machine.")
    parser.add_argument("--cuts", type=int, default=6, help="the number of power cuts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/vm-drill", help="where Debian is kept")
    arguments = parser.parse_args()
    base = debian(arguments.cache)
    with TemporaryDirectory() as folder, Mosquitto(Path(folder, "broker")) as broker:
        drill = VmDrill(broker, arguments.seed)
        drill.machine = Machine(base, build_disk(base, Path(folder), drill.site_files()))
        drill.engine.start()
        try:
            for step in steps(drill, arguments.cuts):
                started = time.monotonic()
                step()
                print(f"ok: it {step.__name__.replace('_', ' ')} ({time.monotonic() - started:.0f} s)", flush=True)
        finally:
            drill.machine.cut_power()
            drill.engine.stop()
    repeats = len(drill.engine.receipts) - len({it.payload for it in drill.engine.receipts})
    print(f"{len(drill.beds.published)} payloads; {len(drill.engine.receipts)} messages, of which {repeats} repeats")


main()
