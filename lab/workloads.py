"""Write a deterministic scheduling benchmark: DIR/nodes.json and DIR/pods.json (v1 Lists).

  basic          one node shape, identical pods
  mixed          six node shapes; 200 interleaved templates with selectors and tolerations
  anti-affinity  interleaved groups of 100 pods that refuse to share a hostname
  spread         interleaved groups of 100 pods, spread by zone (hard) and hostname (soft)
  unique         one node shape, no two pods with the same requests
  charts         releases of five pods with Helm's labels, spread by zone and one to a host

Objects carry the fields an API server fills in, so that decoding them costs what it does in
a cluster. Every pod fits, as long as the default two pods per node is roughly kept and there
are at least 200 nodes. Pods have no owner, so the scheduler's default spreading is not in play.
"""

import argparse
import json
import random
import uuid
from pathlib import Path
from typing import NamedTuple

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONES = ("zone-a", "zone-b", "zone-c")
CREATED = "2025-01-01T00:00:00Z"
GROUP_SIZE = 100
TEMPLATES = 200


class Shape(NamedTuple):
    pool: str
    cpus: int
    memory_gib: int
    arch: str = "amd64"
    tainted: bool = False
    gpus: int = 0


GENERAL = Shape("general", 32, 128)
FLEET = (
    [GENERAL] * 3
    + [Shape("small", 8, 32), Shape("compute", 64, 128)] * 2
    + [
        Shape("memory", 32, 256),
        Shape("arm", 64, 256, arch="arm64", tainted=True),
        Shape("gpu", 96, 768, tainted=True, gpus=8),
    ]
)


def metadata(name, labels, **more):
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    fixed = {"creationTimestamp": CREATED, "resourceVersion": "1"}
    return {"name": name, "uid": uid, "labels": labels, **fixed, **more}


def mebibytes(count):
    return f"{count // 1024}Gi" if count % 1024 == 0 else f"{count}Mi"


def node(index, shape):
    name = f"node-{index:05}"
    labels = {
        HOSTNAME: name,
        ZONE: ZONES[index % len(ZONES)],
        "topology.kubernetes.io/region": "region-1",
        "kubernetes.io/arch": shape.arch,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"{shape.pool}-{shape.cpus}",
        "pool": shape.pool,
    }
    capacity = {
        "cpu": str(shape.cpus),
        "memory": f"{shape.memory_gib}Gi",
        "ephemeral-storage": "200Gi",
        "pods": "110",
    }
    if shape.gpus:
        capacity["example.com/gpu"] = str(shape.gpus)
    reserved = {"cpu": str(shape.cpus - 1), "memory": f"{shape.memory_gib - 2}Gi"}
    taint = {"key": "pool", "value": shape.pool, "effect": "NoSchedule"}
    times = {"lastHeartbeatTime": CREATED, "lastTransitionTime": CREATED}
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata(name, labels),
        "spec": {"taints": [taint]} if shape.tainted else {},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | reserved,
            "addresses": [{"type": "Hostname", "address": name}],
            "conditions": [{"type": kind, "status": "False", **times} for kind in pressures]
            + [{"type": "Ready", "status": "True", "reason": "KubeletReady", **times}],
            "nodeInfo": {"architecture": shape.arch, "operatingSystem": "linux"},
        },
    }


def pod(index, app, millicpus=500, memory_mib=1024, gpus=0, tolerations=(), **spec):
    cpu = str(millicpus // 1000) if millicpus % 1000 == 0 else f"{millicpus}m"
    limits = {"memory": mebibytes(memory_mib)} | ({"example.com/gpu": str(gpus)} if gpus else {})
    container = {
        "name": "main",
        "image": f"example.com/{app}:1.0",
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": cpu, **limits}, "limits": limits},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    grace = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    standard = [
        {"key": f"node.kubernetes.io/{key}", **grace} for key in ("not-ready", "unreachable")
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata(f"pod-{index:06}", {"app": app}, namespace="default", generation=1),
        "spec": {
            "containers": [container],
            "dnsPolicy": "ClusterFirst",
            "enableServiceLinks": True,
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0,
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
            "tolerations": [*tolerations, *standard],
            **spec,
        },
        "status": {"phase": "Pending", "qosClass": "Burstable"},
    }


def template(number):
    rng = random.Random(number)

    def term(key, values):
        return {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}

    spec = {
        "app": f"app-{number:03}",
        "millicpus": rng.choice((100, 250, 500, 1000, 2000, 4000)),
        "memory_mib": rng.choice((128, 256, 512, 1024, 2048, 4096, 8192)),
    }
    style = number % 10
    if style < 2:
        pool = ("gpu", "arm")[style]
        toleration = {"key": "pool", "operator": "Equal", "value": pool, "effect": "NoSchedule"}
        spec |= {
            "nodeSelector": {"pool": pool},
            "tolerations": [toleration],
            "gpus": int(pool == "gpu"),
        }
    elif style < 4:
        spec["nodeSelector"] = {"pool": rng.choice(("general", "compute", "memory"))}
    elif style < 6:
        required = {"nodeSelectorTerms": [term(ZONE, sorted(rng.sample(ZONES, 2)))]}
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
    elif style < 7:
        preferred = [
            {"weight": 50, "preference": term("pool", [rng.choice(("general", "compute"))])}
        ]
        spec["affinity"] = {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        }
    return spec


def group(index, count):
    app = f"group-{index % -(-count // GROUP_SIZE):03}"
    return app, {"labelSelector": {"matchLabels": {"app": app}}}


def basic(index, count):
    return pod(index, "web")


def mixed(index, count):
    return pod(index, **template(index % TEMPLATES))


def anti_affinity(index, count):
    app, peers = group(index, count)
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **peers}]}
    return pod(index, app, affinity={"podAntiAffinity": rule})


def spread(index, count):
    app, peers = group(index, count)
    constraints = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, **peers}
        for key, action in ((ZONE, "DoNotSchedule"), (HOSTNAME, "ScheduleAnyway"))
    ]
    return pod(index, app, topologySpreadConstraints=constraints)


def unique(index, count):
    # Coprime moduli: a (cpu, memory) pair repeats only after 40 million pods.
    return pod(
        index, "web", millicpus=100 + index * 37 % 3989, memory_mib=128 + index * 101 % 10007
    )


def charts(index, count):
    app = f"release-{index // 5:05}"
    labels = {"app.kubernetes.io/component": "server", "app.kubernetes.io/instance": app}
    peers = {"labelSelector": {"matchLabels": labels}}
    by_zone = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **peers}]}
    size = {name: template(index // 5)[name] for name in ("millicpus", "memory_mib")}
    apart = {"topologySpreadConstraints": [by_zone], "affinity": {"podAntiAffinity": rule}}
    made = pod(index, app, **size, **apart)
    made["metadata"]["labels"] |= labels
    return made


WORKLOADS = {
    f.__name__.replace("_", "-"): f for f in (basic, mixed, anti_affinity, spread, unique, charts)
}


def write_list(path, items):
    body = {"apiVersion": "v1", "kind": "List", "items": items, "metadata": {"resourceVersion": ""}}
    path.write_text(json.dumps(body, indent=4, sort_keys=True) + "\n")


def write(workload, folder, nodes=5000, pods=10000):
    shapes = FLEET if workload == "mixed" else [GENERAL]
    folder.mkdir(parents=True, exist_ok=True)
    write_list(folder / "nodes.json", [node(i, shapes[i % len(shapes)]) for i in range(nodes)])
    write_list(folder / "pods.json", [WORKLOADS[workload](i, pods) for i in range(pods)])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=10000)
    write(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
