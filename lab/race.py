"""Time one scheduler on one input from `lab.workloads`, in a fresh control plane.

  python -m lab.race DIR                      kube-scheduler, client rate limits lifted
  python -m lab.race DIR --percentage 100     the same, scoring every node
  python -m lab.race DIR --ceiling            a client that binds round robin and decides nothing
  python -m lab.race DIR --command 'CMD ...'  any scheduler; {kubeconfig} and {scheduler_name}
                                              are replaced, and KUBECONFIG is set

DIR may also hold others.json, with namespaces, budgets and the like.
All nodes and pods exist before the scheduler starts. "Steady" figures run from the first bind
to the last, leaving out start-up and cache sync; "settled" ones run on until the scheduler has
stopped writing events. CPU and memory cover the scheduler's whole process tree.
The exit status is 1 if some pod was still pending at --timeout. Linux only.
"""

import argparse
import asyncio
import json
import os
import re
import shlex
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import aiohttp
import msgspec
import psutil

from corefit.kube.client import connect
from corefit.kube.resources import BY_KIND, EVENTS, NODES, PODS
from lab import round_robin
from lab.control_plane import HOST, ControlPlane, free_ports

METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


def race(
    folder,
    *,
    command=None,
    ceiling=None,
    percentage=0,
    scheduler_name="default-scheduler",
    timeout=240,
):
    """The figures of one run, as a dict: of `command`, the `ceiling`, or else kube-scheduler."""
    with tempfile.TemporaryDirectory(prefix="race-") as home, ControlPlane(home) as plane:
        (port,) = free_ports(1)
        if command:
            label = {"scheduler": command}
            words = [
                word.replace("{kubeconfig}", str(plane.kubeconfig)).replace(
                    "{scheduler_name}", scheduler_name
                )
                for word in shlex.split(command)
            ]
        elif ceiling:
            label = {"scheduler": "ceiling", "concurrency": ceiling}
            words = [sys.executable, round_robin.__file__, str(ceiling)]
        else:
            label = {
                "scheduler": "kube-scheduler",
                "percentage_of_nodes_to_score": percentage or "adaptive",
            }
            words = _kube_scheduler(plane, scheduler_name, percentage, port)

        nodes, pods, version = asyncio.run(_load(plane, Path(folder), scheduler_name))
        with _running(words, plane) as scheduler:
            figures = asyncio.run(_measure(plane, scheduler, pods, version, timeout))
            if not (command or ceiling):
                figures["scheduling_algorithm_mean_ms"] = asyncio.run(_algorithm_ms(plane, port))
    return {"input": Path(folder).name, **label, "nodes": nodes, "pods": pods, **figures}


async def _load(plane, folder, scheduler_name):
    """Create the input. Gives the counts of nodes and pending pods, and the resourceVersion."""
    nodes, pods = (
        msgspec.json.decode((folder / name).read_bytes())["items"]
        for name in ("nodes.json", "pods.json")
    )
    for item in nodes + pods:
        item["metadata"].pop("resourceVersion", None)
    for pod in pods:
        pod["spec"]["schedulerName"] = scheduler_name
    async with connect(plane.kubeconfig) as client:
        if (others := folder / "others.json").exists():
            await _create_others(client, msgspec.json.decode(others.read_bytes())["items"])
        for resource, items in ((NODES, nodes), (PODS, pods)):
            requests = ((resource.path(item["metadata"].get("namespace")), item) for item in items)
            await round_robin.create_all(client, requests, 16)
        listing = json.loads(await client.get(PODS.path(), query={"limit": "1"}))
    pending = sum("nodeName" not in pod["spec"] for pod in pods)
    return len(nodes), pending, listing["metadata"]["resourceVersion"]


async def _create_others(client, items):
    """No controller runs, so each object is given the status that it comes with."""
    for kind, run in groupby(items, itemgetter("kind")):  # A later kind may need an earlier one.
        path_of = BY_KIND[kind].path
        requests = ((path_of(item["metadata"].get("namespace")), item) for item in run)
        await round_robin.create_all(client, requests, 16)
    for item in items:
        if status := item.get("status"):
            metadata = item["metadata"]
            path = BY_KIND[item["kind"]].path(metadata.get("namespace"), metadata["name"], "status")
            await client.patch(path, {"status": status})


@contextmanager
def _running(words, plane):
    environment = os.environ | {"KUBECONFIG": str(plane.kubeconfig)}
    with (plane.home / "scheduler.log").open("wb") as log:
        process = psutil.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            process_group=0,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def _measure(plane, scheduler, pods, version, timeout):
    started = time.monotonic()
    pids = {name: each.pid for name, each in (plane.processes | {"scheduler": scheduler}).items()}
    bound, first = 0, None

    async def count():
        nonlocal bound, first
        async for _ in _binds(plane, version):
            bound += 1
            first = first or _clocks(pids)
            if bound == pods:
                return

    counter = asyncio.create_task(count())
    while not counter.done() and time.monotonic() - started < timeout:
        ended = scheduler.status() == psutil.STATUS_ZOMBIE
        await asyncio.wait([counter], timeout=1)
        if ended:
            break
    last = _clocks(pids)
    if not counter.cancel():
        counter.result()
    if bound < 2:
        log = (plane.home / "scheduler.log").read_text()
        raise RuntimeError(f"{bound} pods were bound. The scheduler's log ends:\n{log[-2000:]}")

    events = await _settle(plane) if bound == pods else None
    settled = _cpu_seconds(scheduler.pid) - first["scheduler"]
    steady = {name: last[name] - first[name] for name in last}
    others = steady["machine"] - sum(steady[name] for name in (*pids, "observer"))
    return {
        "bound": bound,
        "pods_per_s": round((bound - 1) / steady["time"], 1),
        "start_to_first_bind_s": round(first["time"] - started, 2),
        "start_to_last_bind_s": round(last["time"] - started, 2) if bound == pods else None,
        "scheduler_cpu_s_per_pod": round(last["scheduler"] / bound, 6),
        "scheduler_steady_cpu_s_per_pod": round(steady["scheduler"] / (bound - 1), 6),
        "scheduler_settled_cpu_s_per_pod": round(settled / (bound - 1), 6),
        "events": events,
        "scheduler_peak_rss_mib": _peak_rss_mib(scheduler.pid),
        "apiserver_steady_cpu_s_per_pod": round(steady["kube-apiserver"] / (bound - 1), 6),
        "etcd_steady_cpu_s_per_pod": round(steady["etcd"] / (bound - 1), 6),
        "cores": os.cpu_count(),
        "cores_used_by_other_work": round(max(0, others) / steady["time"], 2),
    }


async def _binds(plane, version):
    """Yields once for each pod bound. The judge does not rely on the watch that it is timing."""
    # A pod enters this watch when it is bound. Metadata alone keeps the observer cheap.
    headers = {"Authorization": f"Bearer {plane.token}", "Accept": METADATA_ONLY}
    tls, forever = ssl.create_default_context(cafile=plane.ca), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(
        headers=headers, timeout=forever, raise_for_status=True
    ) as api:
        while True:  # a busy API server drops watchers that lag
            query = {"watch": "1", "resourceVersion": version, "fieldSelector": "spec.nodeName!="}
            async with api.get(plane.server + PODS.path(), params=query, ssl=tls) as response:
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"watch failed: {line.decode()}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] == "ADDED":
                        yield


async def _settle(plane):
    """Wait for two seconds without a new event, and give the number of events."""
    count, before = 0, None
    while count != before:
        await asyncio.sleep(2)
        page = json.loads(plane.fetch(f"{plane.server}{EVENTS.path('default')}?limit=1"))
        before, count = count, len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
    return count


def _clocks(pids):
    machine = psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + machine.irq + machine.softirq
    clocks = {"time": time.monotonic(), "machine": busy, "observer": time.process_time()}
    return clocks | {name: _cpu_seconds(pid) for name, pid in pids.items()}


def _process_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


def _cpu_seconds(pid):
    total = 0.0
    for process in _process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # user and system, own and of reaped children
    return total


def _peak_rss_mib(pid):
    total = 0
    for process in _process_tree(pid):
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            total += sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status)))
    return round(total / 1024)


def _kube_scheduler(plane, scheduler_name, percentage, port):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 100_000, "burst": 100_000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": percentage,
        "profiles": [{"schedulerName": scheduler_name}],
    }
    (plane.home / "scheduler.json").write_text(json.dumps(config))
    return [
        "kube-scheduler",
        f"--config={plane.home}/scheduler.json",
        f"--bind-address={HOST}",
        f"--secure-port={port}",
        f"--cert-dir={plane.home}",
        "--authorization-always-allow-paths=/metrics",
    ]


async def _algorithm_ms(plane, port):
    tls = ssl.create_default_context(cafile=plane.home / "kube-scheduler.crt")
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.get(f"https://{HOST}:{port}/metrics", ssl=tls) as response,
    ):
        text = await response.text()
    metric = r"^scheduler_scheduling_algorithm_duration_seconds_(sum|count) (.+)"
    found = dict(re.findall(metric, text, re.MULTILINE))
    return round(1000 * float(found["sum"]) / float(found["count"]), 3)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds nodes.json and pods.json")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--percentage", type=int, default=0, help="percentageOfNodesToScore")
    who.add_argument("--ceiling", type=int, nargs="?", const=32, metavar="CONCURRENCY")
    who.add_argument("--command")
    parser.add_argument("--scheduler-name", default="default-scheduler", help="set on every pod")
    parser.add_argument("--timeout", type=float, default=240, help="for the scheduler (240 s)")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result = race(**vars(parser.parse_args()))
    print(json.dumps(result, indent=2))
    sys.exit(result["bound"] < result["pods"])


if __name__ == "__main__":
    main()
