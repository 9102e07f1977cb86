"""`corefit plan` on one large dump, as YAML and as JSON."""

import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import yaml

from bench.figure import Figure
from lab import workloads

# A child's peak memory starts at its parent's, so the parent must be small.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""


def running(index, nodes):
    """A pod with the bulk that an API server adds, little of which corefit reads."""
    pod = workloads.pod(index, f"app-{index // 20}", 100)
    uid = uuid.uuid5(uuid.NAMESPACE_OID, str(index))
    time = f"2025-01-01T{index // 3600 % 24:02}:{index // 60 % 60:02}:{index % 60:02}Z"
    address = f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}"
    networks = json.dumps([{"name": "default", "ips": [address]}], indent=4)
    pod["metadata"] |= {"uid": str(uid), "creationTimestamp": time, "resourceVersion": str(index)}
    pod["metadata"]["annotations"] = {"k8s.v1.cni.cncf.io/network-status": networks}
    pod["spec"]["nodeName"] = f"node-{index % nodes:05}"
    pod["spec"]["containers"][0] |= {
        "args": ["--port=8080", "-v", "2"],
        "env": [{"name": f"SETTING_{n}", "value": f"{n}.5"} for n in range(8)],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
    }
    steps = "PodScheduled", "Initialized", "ContainersReady", "Ready"
    pod["status"] = {
        "conditions": [{"type": s, "status": "True", "lastTransitionTime": time} for s in steps],
        "containerStatuses": [
            {"name": "app", "containerID": f"containerd://{uid.hex * 2}", "ready": True}
        ],
        "phase": "Running",
        "podIP": address,
    }
    return pod


class KubectlDumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def as_text(dumper, text):
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


KubectlDumper.add_representer(str, as_text)


def measured(file):
    """The least CPU seconds of three runs, and that run's peak MiB."""
    command = sys.executable, "-c", MEASURE, sys.executable, "-m", "corefit", "plan", "-f", file
    return min(json.loads(subprocess.check_output(command)) for _ in range(3))


def run(nodes=1000, pods=25_000):
    items = [workloads.node(index, workloads.GENERAL) for index in range(nodes)]
    items += [running(index, nodes) for index in range(pods)]
    with tempfile.TemporaryDirectory() as home:
        as_json, as_yaml = Path(home, "dump.json"), Path(home, "dump.yaml")
        as_json.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}))
        body = "".join(yaml.dump([item], Dumper=KubectlDumper) for item in items)
        as_yaml.write_text(f"apiVersion: v1\nitems:\n{body}kind: List\n")
        (json_seconds, json_mib), (seconds, mib) = measured(as_json), measured(as_yaml)
    title = f"{len(body) / 1e6:.0f} MB of YAML, against the same as compact JSON"
    yield Figure(f"{title}: CPU time", seconds / json_seconds, "times", at_most=3)
    yield Figure(f"{title}: memory", mib / json_mib, "times", at_most=2)
