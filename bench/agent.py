"""What the agent costs a full node, and how soon it publishes, against a real API server.

The node is a folder: 384 CPUs, a kubelet's checkpoint, and the cgroups of 110 idle pods.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

import psutil
import yaml

from bench.figure import Figure
from corefit.hardware import cpuset
from corefit.kube.resources import NODES, PODS, TOPOLOGIES
from corefit.nrt.read import ledger_of
from lab.control_plane import HOST, ControlPlane, free_ports
from lab.kubelet_oracle.machine import catalogue, write_files, write_tree

CRD = Path(__file__).parents[1] / "deploy/chart/crds/noderesourcetopologies.yaml"
NAME, POD_COUNT, PINNED = "worker", 110, 40
IDLE_SECONDS = 60  # long enough to hold each of the agent's periodic jobs
CHANGES = 20


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder, "plane")) as plane:
        root, config = Path(folder, "root"), Path(folder, "agent.yaml")
        config.touch()
        entries = _make_node(plane, root)
        (port,) = free_ports(1)
        flags = f"--root={root}", f"--config={config}", f"--kubeconfig={plane.kubeconfig}"
        command = [sys.executable, "-m", "corefit", "agent", f"--node-name={NAME}", *flags]
        with psutil.Popen(
            [*command, f"--listen={HOST}:{port}"], stderr=subprocess.DEVNULL
        ) as agent:
            try:
                _until(lambda: _holders(plane) == PINNED)
                yield Figure("idle, with 110 pods", _idle(agent), "% of a core", at_most=0.5)
                config.write_text("burst: {clusterStrategy: {policy: auto}}")
                yield Figure("idle, with burst set to auto", _idle(agent), "% of a core")
                slowest = max(_delays(plane, root, entries))
                yield Figure(
                    f"from checkpoint to object, slowest of {CHANGES}", slowest, "s", None, 1
                )
                yield Figure("peak resident memory", _peak_mib(agent), "MiB", at_most=70)
            finally:
                agent.terminate()


def _make_node(plane: ControlPlane, root: Path) -> dict[str, int]:
    """The CPUs of each pinned pod, by UID."""

    def send(path: str, body: dict, method: str = "POST") -> dict:
        style = "application/json" if method == "POST" else "application/merge-patch+json"
        return json.loads(plane.fetch(plane.server + path, method, body, style))

    send("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", yaml.safe_load(CRD.read_text()))
    send(NODES.path(), {"metadata": {"name": NAME}})
    write_tree(catalogue()["genoa-2s-nps4-384"], root)
    write_files(root / "proc", {"stat": "\n".join(f"cpu{n}{' 0' * 10}" for n in range(384))})
    flags = "kubelet", "--config=/var/lib/kubelet/config.yaml"
    process = {"stat": f"7 (kubelet){' 0' * 22}", "status": "NSpid: 7"}
    write_files(root / "proc/7", process)
    (root / "proc/7/cmdline").write_text("\0".join(flags))
    settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-3"}
    write_files(root / "var/lib/kubelet", {"config.yaml": json.dumps(settings)})
    cgroups, entries = root / "sys/fs/cgroup", {}
    write_files(cgroups, {"cgroup.controllers": "cpu cpuset"})
    _write_cgroup(cgroups / "kubepods", "max")

    for n in range(POD_COUNT):
        pinned, container_id = n < PINNED, f"{n:064x}"
        resources = {"limits": {"cpu": "4", "memory": f"{100 + n}Mi"}}
        resources |= {} if pinned else {"requests": {"cpu": "100m"}}
        env = [{"name": f"SETTING_{i}", "value": "x" * 40} for i in range(30)]
        container = {"name": "app", "image": f"app:{n}", "resources": resources}
        spec = {"nodeName": NAME, "containers": [container | {"env": env}]}
        pod = send(PODS.path("default"), {"metadata": {"name": f"pod-{n}"}, "spec": spec})
        running = container | {"containerID": f"containerd://{container_id}"}
        status = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}
        status["containerStatuses"] = [running]
        send(PODS.path("default", f"pod-{n}", "status"), {"status": status}, "PATCH")
        uid = pod["metadata"]["uid"]
        cgroup = cgroups / "kubepods" / ("" if pinned else "burstable") / f"pod{uid}"
        for level in cgroup, cgroup / container_id:
            _write_cgroup(level, "max" if pinned else 400_000)
        if pinned:
            entries[uid] = 0b1111 << 4 * (n + 1)
    _write_checkpoint(root, entries)
    return entries


def _write_cgroup(folder: Path, quota: object) -> None:
    stat = "usage_usec 0\nnr_throttled 0"
    write_files(folder, {"cpu.max": f"{quota} 100000", "cpu.max.burst": 0, "cpu.stat": stat})


def _write_checkpoint(root: Path, entries: dict[str, int]) -> None:
    state = {
        "policyName": "static",
        "defaultCpuSet": cpuset.show((1 << 384) - 1 & ~cpuset.union(entries.values())),
        "entries": {uid: {"app": cpuset.show(cpus)} for uid, cpus in entries.items()},
    }
    write_files(root / "var/lib/kubelet", {"cpu_manager_state": json.dumps(state)})


def _holders(plane: ControlPlane) -> int | None:
    with suppress(HTTPError):
        return len(ledger_of(plane.fetch(plane.server + TOPOLOGIES.path(name=NAME)), None).holders)
    return None


def _until(probe: Callable[[], bool]) -> float:
    began = time.monotonic()
    while not probe():
        if time.monotonic() - began > 120:
            raise TimeoutError("the agent did not publish")
        time.sleep(0.02)
    return time.monotonic() - began


def _delays(plane: ControlPlane, root: Path, entries: dict[str, int]) -> Iterator[float]:
    for _ in range(CHANGES):
        entries.popitem()
        _write_checkpoint(root, entries)
        yield _until(lambda: _holders(plane) == len(entries))


def _idle(agent: psutil.Process) -> float:
    time.sleep(5)
    before = sum(agent.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return 100 * (sum(agent.cpu_times()[:2]) - before) / IDLE_SECONDS


def _peak_mib(agent: psutil.Process) -> float:
    return int(Path(f"/proc/{agent.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
