"""`python -m benchmarks [NAME ...]`: all of them by default, which takes about 25 minutes."""

import sys
from compileall import compile_dir
from pathlib import Path

from benchmarks.backlog import backlog, drain
from benchmarks.live import day, hospital, latency, serial
from benchmarks.ward import scale, ward

BENCHMARKS = {each.__name__: each for each in (ward, drain, latency, serial, scale, backlog, day, hospital)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= BENCHMARKS.keys():
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    for package in ("adapter", "device_drivers", "benchmarks"):
        compile_dir(Path(__file__).parents[1] / package, quiet=1)  # as pip does, and as the peers' libraries are
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name]()
