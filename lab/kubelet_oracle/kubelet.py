"""A kubelet in its sandbox: what we ask it, and how we read its answers."""

import json
import os
import queue
import re
import subprocess
import time
from pathlib import Path

import psutil

from corefit.allocator.kubelet.versions import minor
from lab.kubelet_oracle import fake_api, fake_plugin
from lab.kubelet_oracle import machine as machines

TIMEOUT_SECONDS = 600
SPINNING_SECONDS = 20  # of CPU time on one pod, which a busy machine does not stretch
STATE_FILES = ("cpu_manager_state", "memory_manager_state")
HUNG = {"admitted": False, "reason": "KubeletHangs"}  # spinning, and silent; the case ends

# Settings that make the kubelet run here. None of them bears on placement.
HARNESS_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/cri.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "protectKernelDefaults": True,
    "failSwapOn": False,
    "failCgroupV1": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "enableServer": False,
    "healthzPort": 0,
    "resolvConf": "",
    "contentType": "application/json",
    "kubeAPIQPS": 10000,
    "kubeAPIBurst": 10000,
    "eventRecordQPS": 1,
    "eventBurst": 1,
    "cpuManagerReconcilePeriod": "1h",
}


def version_on_path() -> str:
    answer = subprocess.run(["kubelet", "--version"], capture_output=True, text=True, check=True)
    return minor(answer.stdout.split()[-1])


class RecordingError(Exception):
    """The case could not be played to its end."""


class KubeletExited(RecordingError):
    pass


class Spinning(RecordingError):
    pass


class Kubelet:
    """A running kubelet, with the API server it listens to."""

    def __init__(self, root: Path, config: dict, state: dict[str, str]) -> None:
        self.api = fake_api.ApiServer()
        self.plugins: list = []
        self.state_dir = root / "var/lib/kubelet"
        self.log = root / "var/log/kubelet.log"
        for name, text in state.items():
            (self.state_dir / name).write_text(text)
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.api.server_port}"}}
            ],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (root / "etc/kubeconfig").write_text(json.dumps(kubeconfig))
        (root / "etc/kubelet.json").write_text(json.dumps(HARNESS_CONFIG | config))
        flags = [
            "--config=/etc/kubelet.json",
            "--kubeconfig=/etc/kubeconfig",
            f"--hostname-override={fake_api.NODE}",
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["unshare", f"--root={root}", "/kubelet", *flags],
                env={"PATH": os.environ["PATH"], "GOGC": "400"},
                stdout=log,
                stderr=log,
            )

    def wait_until_started(self) -> None:
        """Offer pods that select another node until one is reported as failed.

        Until its first housekeeping pass, about 2 s in, the kubelet withholds rejections.
        """
        for attempt in range(300):
            name = f"oracle-probe-{attempt}"
            spec = {
                "nodeSelector": {"no": "match"},
                "containers": [{"name": "probe", "image": "pause"}],
            }
            metadata = {"name": name, "namespace": "default"}
            self.api.add({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
            status = self._first_status(name)
            self.api.remove(name)
            if status.get("phase") == "Failed":
                return
            time.sleep(0.2)
        raise RecordingError(f"the kubelet did not finish starting\n{self._log_tail()}")

    def plug_in(self, listed: dict[str, list[dict]]) -> None:
        """Start a plugin for each resource, and wait until the kubelet has counted its devices."""
        for number, (resource, devices) in enumerate(listed.items()):
            socket = self.state_dir / f"device-plugins/{number}.sock"
            self.plugins.append(fake_plugin.serve(socket, resource, devices))
        for _ in range(TIMEOUT_SECONDS * 10):
            capacity = self.api.node["status"]["capacity"]
            counted = all(capacity.get(name) == str(len(each)) for name, each in listed.items())
            if counted and self.api.node_settled.is_set():
                return
            time.sleep(0.1)
        raise RecordingError(f"the kubelet did not report the devices\n{self._log_tail()}")

    def add(self, pod: dict) -> dict:
        """Submit a pod and return what the kubelet decided."""
        uid = self.api.add(pod)
        try:
            status = self._first_status(pod["metadata"]["name"])
        except Spinning:
            return HUNG
        if status.get("phase") == "Failed":
            return {"admitted": False, "reason": status["reason"], "message": status["message"]}
        if "containerStatuses" not in status:
            raise RecordingError(f"neither admitted nor rejected: {status}")
        cpu, memory = map(json.loads, self.state().values())
        verdict = {"admitted": True, "cpus": cpu.get("entries", {}).get(uid, {})}
        if memory["policyName"] == "Static":
            verdict["memoryNodes"] = {
                container: machines.cpu_list(
                    {node for block in blocks for node in block["numaAffinity"]}
                )
                for container, blocks in memory.get("entries", {}).get(uid, {}).items()
            }
        if self.plugins:
            verdict["devices"] = self._devices(uid)
        return verdict | {"shared": cpu["defaultCpuSet"]}

    def _devices(self, uid: str) -> dict[str, dict[str, list[str]]]:
        """The checkpoint lists a device once for each of its NUMA nodes."""
        checkpoint = self.state_dir / "device-plugins/kubelet_internal_checkpoint"
        given: dict[str, dict[str, list[str]]] = {}
        for entry in json.loads(checkpoint.read_text())["Data"]["PodDeviceEntries"] or []:
            if entry["PodUID"] == uid:
                ids = sorted({id_ for on_node in entry["DeviceIDs"].values() for id_ in on_node})
                given.setdefault(entry["ContainerName"], {})[entry["ResourceName"]] = ids
        return given

    def _first_status(self, name: str) -> dict:
        deadline, before = time.monotonic() + TIMEOUT_SECONDS, self._cpu_seconds()
        while time.monotonic() < deadline:
            try:
                reported, status = self.api.statuses.get(timeout=0.1)
            except queue.Empty:
                if self.process.poll() is not None:
                    raise KubeletExited(
                        f"the kubelet exited at pod {name}\n{self._log_tail()}"
                    ) from None
                if self._cpu_seconds() - before > SPINNING_SECONDS:
                    raise Spinning(f"the kubelet spins on pod {name}") from None
            else:
                if reported == name:
                    return status
        raise RecordingError(f"no verdict on pod {name} in {TIMEOUT_SECONDS} s\n{self._log_tail()}")

    def _cpu_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def _log_tail(self) -> str:
        return self.log.read_text()[-6000:]

    def reserved(self) -> str:
        """The CPUs that the static policy set aside at start-up; only the log names them."""
        found = re.search(r'reservedSize=\d+ reserved="([^"]*)"', self.log.read_text())
        return found[1] if found else ""

    def state(self) -> dict[str, str]:
        files = (self.state_dir / name for name in STATE_FILES)
        return {file.name: file.read_text() for file in files if file.exists()}

    def refusal(self) -> str | None:
        """The error with which the kubelet declined to start, if it did."""
        pattern = r'"(?:command failed|Failed to start ContainerManager)" err=(".*")'
        if panic := re.search("panic: (.* feature gate.*)", log := self.log.read_text()):
            return panic[1]
        found = re.search(pattern, log)
        return json.loads(found[1]).partition(", path: &TypeMeta")[0] if found else None
