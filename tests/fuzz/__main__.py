"""Fuzz each target in a process of its own, since libFuzzer ends the process that it runs in."""

import re
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

FOLDER = Path("build/fuzz")
"""Each target's corpus, which later runs build on, and the inputs that made it fail."""


def fuzz(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["adapter", "device_drivers"]):
        from tests.fuzz.targets import TARGETS

        seeds = TARGETS[name].seeds()
        TARGETS[name].run(seeds[0])  # a driver is imported when it is first used
    corpus = FOLDER / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=8192", f"-artifact_prefix={corpus}-"]
    atheris.Setup([name, str(corpus), *flags], lambda data: TARGETS[name].run(data))
    atheris.Fuzz()


def main():
    parser = ArgumentParser(prog="python -m tests.fuzz", description="Fuzz the parsers with atheris.")
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=20, help="for each target")
    parser.add_argument("--child", action="store_true", help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return fuzz(arguments.targets[0], arguments.seconds)

    from tests.fuzz.targets import TARGETS

    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"unknown target {min(unknown)}; choose from {', '.join(TARGETS)}")
    failed = False
    for name in arguments.targets or TARGETS:
        command = [sys.executable, "-m", "tests.fuzz", name, "--child", f"--seconds={arguments.seconds}"]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        if result.returncode:
            failed = True
            report = [line for line in result.stdout.splitlines() if not line.startswith(("#", "INFO"))]
            print(f"{name}: FAILED", *report[-40:], sep="\n", flush=True)
        else:
            print(f"{name}: no finding in {re.search(r'Done ([0-9]+)', result.stdout)[1]} inputs", flush=True)
    return failed


raise SystemExit(main())
