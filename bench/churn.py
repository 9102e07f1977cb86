"""Two scheduler replicas under endless turnover, against a real API server: is memory flat?

Every pod and node has a name of its own, and every pod a label of its own, so whatever is kept by
name or by shape must be let go again. The sizes are few, so that the bounded caches fill early.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml

from bench.figure import Figure
from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.hardware import synthetic
from corefit.kube.client import Client, connect
from corefit.kube.listing import Selection, list_all
from corefit.kube.resources import NODES, PODS, PRIORITY_CLASSES, TOPOLOGIES
from corefit.nrt.write import document
from lab import workloads
from lab.control_plane import ControlPlane
from lab.round_robin import create_all

CRD = Path(__file__).parents[1] / "deploy/chart/crds/noderesourcetopologies.yaml"
MACHINE = synthetic.parse("package:2 numa:1 l3:2 core:8 pu:1")
NODE_COUNT, ROUNDS, BATCH = 50, 400, 100
SMALLEST_LEAK = 100  # bytes: a pod's name, in one dict


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as home, ControlPlane(home) as plane, ExitStack() as stack:
        crds = f"{plane.server}/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        plane.fetch(crds, "POST", yaml.safe_load(CRD.read_text()))
        command = [sys.executable, "-m", "corefit", "scheduler", f"--kubeconfig={plane.kubeconfig}"]
        replicas = [psutil.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        for replica in replicas:
            stack.enter_context(replica)
            stack.callback(replica.kill)
        samples = asyncio.run(_churn(plane, replicas))
        replicas.sort(key=lambda each: each.cpu_times().user)
    for role, replica in zip(("standby", "leader"), replicas, strict=True):
        sizes = samples[replica]
        for done in (ROUNDS // 4, ROUNDS // 2, ROUNDS):
            yield Figure(f"{role}: memory after {done * BATCH:,} pods", sizes[done] / 2**20, "MiB")
        growth = (sizes[ROUNDS] - sizes[ROUNDS // 2]) / (ROUNDS // 2 * BATCH)
        yield Figure(f"{role}: growth in the second half", growth, "B a pod", at_most=SMALLEST_LEAK)


async def _churn(plane: ControlPlane, replicas: list) -> dict[psutil.Process, list[int]]:
    """Each replica's resident bytes, by the number of rounds done."""
    samples = {each: [0] for each in replicas}
    async with connect(plane.kubeconfig) as client:
        await client.create(PRIORITY_CLASSES.path(), {"metadata": {"name": "urgent"}, "value": 9})
        await asyncio.sleep(3)  # for the CRD to be served
        for index in range(NODE_COUNT):
            await _add_node(client, index)
        for number in range(ROUNDS):
            async with asyncio.timeout(300):
                await _round(client, number)
            for replica, sizes in samples.items():
                sizes.append(replica.memory_info().rss)
    return samples


async def _round(client: Client, number: int) -> None:
    """Pods are bound, refused, preempted and rejected, the last round's go, and so does a node."""
    oldest, newest = f"node-{number:05}", f"node-{number + NODE_COUNT:05}"
    await client.delete(NODES.path(name=oldest))
    await client.delete(TOPOLOGIES.path(name=oldest))
    await _add_node(client, number + NODE_COUNT)

    apart = {"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": workloads.HOSTNAME}
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    there = {"nodeSelector": {workloads.HOSTNAME: newest}}
    pods = [
        _pod(number, 0, "victim", 16, nodeName=newest),
        _pod(number, 1, "urgent", 16, priorityClassName="urgent", **there),
        *(_pod(number, n, "too-wide", 20) for n in range(2, 10)),
        *(_pod(number, n, "apart", 4, affinity=rule) for n in range(10, 20)),
        *(_pod(number, n, "web", (0.5, 4, 8)[n % 3]) for n in range(20, BATCH)),
    ]
    for some in (pods[:1], pods[1:]):  # the victim must be there first
        await create_all(client, ((PODS.path("default"), pod) for pod in some), 32)
    waiting = {"fieldSelector": "spec.nodeName=", "labelSelector": "app!=too-wide"}
    while json.loads(await client.get(PODS.path(), query=waiting))["items"]:
        await asyncio.sleep(0.1)
    rejected = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
    await client.patch(PODS.path("default", pods[1]["metadata"]["name"], "status"), rejected)
    old = await list_all(client, Selection(PODS, labels=f"round!={number}"))
    names = (json.loads(bytes(each))["metadata"]["name"] for each in old)
    await asyncio.gather(*(client.delete(PODS.path("default", name)) for name in names))


async def _add_node(client: Client, index: int) -> None:
    node = workloads.node(index, workloads.GENERAL)
    del node["metadata"]["resourceVersion"]
    policy = ("kubelet", "cachefit")[index % 2]
    settings = Settings(policy=policy, reserved_cpus=1, topology_policy="single-numa-node")
    report = document(node["metadata"]["name"], Ledger.empty(policy_for(MACHINE, settings)))
    await client.create(NODES.path(), node)
    await client.create(TOPOLOGIES.path(), report)


def _pod(number: int, index: int, app: str, cpus: float, **spec: object) -> dict:
    name, limits = f"{app}-{number}-{index}", {"cpu": str(cpus), "memory": "64Mi"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
    metadata = {
        "name": name,
        "labels": {"app": app, "round": str(number), "name": name},
        "ownerReferences": [owner | dict.fromkeys(("name", "uid"), f"{app}-{number}")],
    }
    container = {"name": "app", "image": "app", "resources": {"limits": limits}}
    usual = {"schedulerName": "corefit", "terminationGracePeriodSeconds": 0}
    return {"metadata": metadata, "spec": {"containers": [container], **usual, **spec}}
