"""`corefit advise` on 20 workloads and 20 machine types, beside one `plan` of them."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.commands import cpu_seconds
from bench.figure import Figure
from lab import workloads

WORKLOADS = 20
_SIZES = "8xlarge", "12xlarge", "16xlarge", "24xlarge", "48xlarge"
# The first has machines with one L3 cache, on which every pod is ideal, so it is soon settled.
FLEETS = {
    "mixed machines": ("m7a", "r7a", "m7i", "r7i"),
    "machines of many caches": ("m7a", "r7a", "m6a", "r6a"),
}


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as home:
        workloads.write_list(path := Path(home, "workloads.json"), list(deployments()))
        for title, families in FLEETS.items():
            machines = [f"--machine=aws:{name}.{size}" for name in families for size in _SIZES]
            advising, advice = cpu_seconds("advise", "-f", path, *machines)
            best = advice["options"][0]
            nodes = "--machine", best["machine"], "--nodes", best["nodes"]
            planning, plan = cpu_seconds("plan", "-f", path, *nodes)
            assert best["summary"]["placed"] == plan["summary"]["pods"]
            title = f"{plan['summary']['pods']} pods, {len(machines)} {title}"
            yield Figure(f"{title}: plan", planning, "s")
            yield Figure(f"{title}: advise", advising / planning, "times", at_most=50)


def deployments() -> Iterator[dict]:
    """Three in four are pinned, and one in four keeps its replicas on different nodes."""
    chance = random.Random(1)
    for number in range(WORKLOADS):
        labels = {"app": (name := f"app{number}")}
        cpu = chance.choice([2, 3, 4, 6, 8, 10, 12, 16]) if number % 4 else "500m"
        limits = {"cpu": cpu, "memory": f"{chance.choice([2, 8, 16, 32])}Gi"}
        spec = {"containers": [{"name": "app", "resources": {"limits": limits}}]}
        replicas = chance.randint(3, 20)
        if number % 4 == 1:
            term = {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": labels},
            }
            apart = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            spec, replicas = spec | {"affinity": {"podAntiAffinity": apart}}, chance.choice([3, 5])
        template = {"metadata": {"labels": labels}, "spec": spec}
        body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        yield {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": body,
        }
