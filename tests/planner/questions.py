"""Small manifests, and a way to put them to a command."""

import json

import yaml

# Two NUMA nodes of two caches of four CPUs. CPU 0 is reserved.
MACHINE = "package:2 numa:1 l3:2 core:4 pu:1"
STATIC = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
ALIGNED = STATIC | {"topologyManagerPolicy": "single-numa-node"}
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu=15, labels=None, more=None, **spec):
    metadata = {"name": name, "labels": {HOSTNAME: name} | (labels or {})}
    allocatable = {"cpu": cpu, "memory": "60Gi", "pods": 110} | (more or {})
    status = {"allocatable": allocatable}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def pod(name, cpu, memory="1Gi", metadata=None, status=None, more=None, **spec):
    """A whole number of CPUs is pinned."""
    limits = {"cpu": cpu, "memory": memory} | (more or {})
    spec = {"containers": [{"name": "main", "resources": {"limits": limits}}], **spec}
    metadata = {"name": name} | (metadata or {})
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status or {}}


def running(name, cpu, on, started=0, owner="ReplicaSet", **spec):
    owners = [{"kind": owner, "name": name, "controller": True}] if owner else []
    status = {"phase": "Running", "startTime": f"2025-01-01T00:00:{started:02}Z"}
    metadata = {"uid": name, "ownerReferences": owners}
    return pod(name, cpu, metadata=metadata, status=status, nodeName=on, **spec)


def workload(name, replicas, cpu, kind="Deployment", own=None, **spec):
    template = pod(name, cpu, **spec)
    template["metadata"]["labels"] = {"app": name}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if kind != "DaemonSet":
        spec["parallelism" if kind == "Job" else "replicas"] = replicas
    return {"kind": kind, "metadata": {"name": name}, "spec": spec | (own or {})}


def term(app, key=HOSTNAME):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def apart(app, key=HOSTNAME):
    return {"podAntiAffinity": {REQUIRED: [term(app, key)]}}


def spread(app, key=ZONE):
    return [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(app, key)}]


class Asker:
    def __init__(self, corefit, folder):
        self._corefit, self._config = corefit, folder / "kubelet.json"

    def run(self, command, objects, *options, config=STATIC, machine=MACHINE):
        self._config.write_text(json.dumps(config))
        if machine:
            options += "--machine", machine, "--kubelet-config", self._config
        text = yaml.safe_dump_all(json.loads(json.dumps(objects)))
        return self._corefit(command, "-f", "-", *options, stdin=text)

    def __call__(self, command, objects, *options, **settings):
        result = self.run(command, objects, "-o", "json", *options, **settings)
        assert result.exit_code in (0, 1), result.stderr
        return json.loads(result.stdout)
