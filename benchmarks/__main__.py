"""`python -m benchmarks [NAME ...]`: all of them by default, which takes about 35 minutes."""

import sys
import time
from compileall import compile_dir

from benchmarks.adt import adt
from benchmarks.commands import commands
from benchmarks.day import day, writes
from benchmarks.drain import drain
from benchmarks.growth import growth
from benchmarks.latency import latency, page, rebind
from benchmarks.live import central, hospital, serial
from benchmarks.versions import ROOT
from benchmarks.ward import scale, ward

_ALL = ward, drain, latency, page, rebind, writes, commands, central, adt, growth, scale, serial, hospital, day
BENCHMARKS = {each.__name__: each for each in _ALL}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= BENCHMARKS.keys():
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    for package in ("adapter", "device_drivers", "benchmarks"):
        compile_dir(ROOT / package, quiet=1)  # as pip does, and as the peers' libraries are
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        started_s = time.monotonic()
        BENCHMARKS[name]()
        print(f"  ({time.monotonic() - started_s:.0f} s)", flush=True)
