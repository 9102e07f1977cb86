"""How long the command takes when it has little to do: the median of 15 runs."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.figure import Figure

COREFIT = Path(sys.executable).with_name("corefit")
EXAMPLES = Path(__file__).parents[1] / "examples"


def milliseconds(*words):
    def once():
        start = time.perf_counter()
        subprocess.run([COREFIT, *words], check=True, capture_output=True, cwd=EXAMPLES)
        return 1000 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(15))


def run():
    yield Figure("corefit --help", milliseconds("--help"), "ms", at_most=200)
    example = milliseconds("plan", "-f", "shop.yaml", "--pools", "pools.yaml")
    yield Figure("corefit plan, on the example of 4 nodes and 26 pods", example, "ms")
    named = milliseconds("topology", "aws:r7a.48xlarge", "-o", "json")
    spelt = milliseconds("topology", "package:2 numa:1 l3:12 core:8", "-o", "json")
    yield Figure(
        "a machine by a cloud's name, beyond one by a line", named - spelt, "ms", at_most=50
    )
