"""How long Chromium takes to open the comparison of a large cluster: the median of five times."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from bench.figure import Figure

COREFIT = Path(sys.executable).with_name("corefit")
MACHINE = "package:2 numa:1 l3:8 core:4 pu:2"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def deployment(cpus, replicas):
    container = {"name": "main", "resources": {"limits": {"cpu": cpus, "memory": "1Gi"}}}
    spec = {"replicas": replicas, "template": {"spec": {"containers": [container]}}}
    return json.dumps({"kind": "Deployment", "metadata": {"name": f"of-{cpus}"}, "spec": spec})


def milliseconds(page, action):
    def once(turn):
        start = time.perf_counter()
        action(turn)
        page.evaluate(PAINTED)
        return 1000 * (time.perf_counter() - start)

    return statistics.median(map(once, range(5)))


def run(nodes=5000):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        pods = "\n---\n".join(deployment(cpus, nodes) for cpus in (2, 6, 8, 12))
        asked = "-f", "-", "--machine", MACHINE, "--nodes", str(nodes), "--report", file
        subprocess.run(
            [COREFIT, "compare", *asked], input=pods, text=True, check=True, capture_output=True
        )
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opening = milliseconds(page, lambda turn: page.goto(f"{file.as_uri()}?{turn}"))
        assert page.locator("#map a").count() == nodes
        what = f"a comparison of {nodes:,} nodes and {4 * nodes:,} pods"
        yield Figure(f"opening {what}", opening, "ms", at_most=1200)
        searching = milliseconds(page, lambda turn: page.fill("#search", f"of-6-{turn}"))
        yield Figure("a search in it", searching, "ms")
        yield Figure("its size", file.stat().st_size / 1e6, "MB")
