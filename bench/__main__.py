"""python -m bench [NAME...]: run the benchmarks, and fail if any misses its target."""

import importlib
import pkgutil
import sys

import bench

names = sys.argv[1:] or [m.name for m in pkgutil.iter_modules(bench.__path__) if m.name[0] != "_"]
missed = False
for name in names:
    if run := getattr(importlib.import_module(f"bench.{name}"), "run", None):
        print(f"\n{name}", flush=True)
        for figure in run():
            print(f"  {figure}", flush=True)
            missed |= figure.missed
sys.exit(missed)
