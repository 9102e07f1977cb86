"""`corefit defrag`: its cost beside `plan`, and what it does for the pods of a production trace."""

import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench import compare
from bench.commands import cpu_seconds
from bench.figure import Figure
from bench.plan import EPYC, SINGLE_NUMA
from corefit.allocator.settings import Settings
from corefit.engine import Profile
from corefit.objects.meta import Owner
from corefit.objects.selectors import LabelSelector
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.defrag.remedy import Remedy
from corefit.planner.plan import Planner
from corefit.planner.pools import Pool
from corefit.planner.scenario import compose
from lab import workloads

NODES = 1000


def run() -> Iterator[Figure]:
    yield from cost(NODES)
    if compare.SHARED.is_dir():
        for machine in compare.MACHINES:
            yield from on_the_trace(machine)
    else:
        print("  the trace is skipped: it needs the third-party data in ../shared")


def cost(nodes: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as home:
        pods, config = Path(home, "pods.json"), Path(home, "kubelet.json")
        workloads.write_list(pods, [*fragments(nodes), _pod("wide", 16)])
        config.write_text(json.dumps(SINGLE_NUMA))
        question = "-f", pods, "--machine", EPYC, "--nodes", nodes, "--kubelet-config", config
        planning, plan = cpu_seconds("plan", *question)
        searching, found = cpu_seconds("defrag", *question)
    assert plan["summary"]["pending"] == len(found["helped"]) == 1
    title = f"one wide pod on {nodes:,} fragmented nodes"
    yield Figure(f"{title}: plan", planning, "s")
    yield Figure(f"{title}: defrag", searching / planning, "times", at_most=5)
    yield Figure(f"{title}: {'' if found['proven'] else 'un'}proven", len(found["moves"]), "moves")


def fragments(nodes: int) -> Iterator[dict]:
    """Each NUMA node is filled in turn, as the kubelet would, until 2 or 4 CPUs are left.

    The pods are wider than those holes, and only one node in fifty has a hole of 6. So most
    evictions lead nowhere, and none is enough by itself.
    """
    chance = random.Random(1)
    for node in range(1, nodes + 1):
        sizes = [6, 6]  # Two CPUs of the first NUMA node are reserved.
        sizes += [size for _ in range(6) for size in chance.choice([(6, 6), (8, 6), (6, 8)])]
        for number, size in enumerate([*sizes, 8, 6] if node % 50 else [*sizes, 5, 5]):
            yield _pod(f"p{node}-{number:02}", size, nodeName=f"node-{node:0{len(str(nodes))}}")


def on_the_trace(name: str) -> Iterator[Figure]:
    """Each pod that waits in docs/compare.md's strict case is asked about, as the cluster is then.

    No move is made, so the trace goes on as it does there.
    """
    machine = compare.without_gpus(name)
    options = compare.KUBELETS["uncore on, single-numa-node"]
    settings = Settings(reserved_cpus=machine.cores[0], max_pods=250, **options)
    pool = Pool("node", LabelSelector(), machine, settings, compare.NODES)
    cluster = SimulatedCluster(compose(list(compare.churn(machine)), [pool], Profile()))
    widest, counts = max(each.cpus.bit_count() for each in machine.numa), Counter()
    for event in cluster.later:
        if event.type == "DELETED":
            cluster.apply(event)
            continue
        pod = event.object.replace(owner=Owner("ReplicaSet", event.object.name, controller=True))
        if not Planner(cluster).place([pod])[0].placed:
            (remedy := Remedy(cluster, [pod], most=10)).make_room()
            counts["wait"] += 1
            counts["are wider than a NUMA node"] += pod.spec.requests["cpu"] > 1000 * widest
            if moves := len(remedy.evictions):
                counts.update({"are placed": 1, f"are placed by {moves} move(s)": 1})
                counts["are placed by moves that are proven fewest"] += remedy.proven
    for what, count in sorted(counts.items()):
        yield Figure(f"{name}, single-numa-node: pods that {what}", count, "pods")


def _pod(name: str, cpus: int, **spec: str) -> dict:
    app = {"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "1Gi"}}}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": True}
    metadata = {"name": name, "uid": name, "ownerReferences": [owner]}
    return {"kind": "Pod", "metadata": metadata, "spec": {"containers": [app], **spec}}
