"""Timing a whole command."""

import json
import resource
import subprocess
import sys


def cpu_seconds(*arguments: object) -> tuple[float, dict]:
    """The least CPU time of three runs of `corefit ARGUMENTS -o json`, and its answer."""
    command, times = [sys.executable, "-m", "corefit", *map(str, arguments), "-o", "json"], []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        assert done.returncode in (0, 1), done.stderr
    return min(times), json.loads(done.stdout)
