"""Pods, ledgers, and small objects in each other producer's dialect."""

import json

from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.hardware import synthetic
from corefit.nrt.write import document
from corefit.objects.pod import read_pod

MACHINE = synthetic.parse("package:2 numa:1 l3:2 core:2 pu:2")
GIB = 1 << 30


def container(name, cpus, memory="1Gi", **more):
    return {"name": name, "resources": {"limits": {"cpu": cpus, "memory": memory, **more}}}


def manifest(name, *containers, init=(), uid=None, require=None, node=""):
    """A container may be given as its CPUs alone."""

    def listed(prefix, sizes):
        return [
            each if isinstance(each, dict) else container(f"{prefix}{n}", each)
            for n, each in enumerate(sizes)
        ]

    metadata = {"name": name, "uid": f"uid-{name}" if uid is None else uid}
    metadata["annotations"] = {"corefit.dev/require": require} if require else {}
    spec = {"containers": listed("c", containers), "initContainers": listed("i", init)}
    spec["nodeName"] = node
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def pod(*args, **kwargs):
    return read_pod(encoded(manifest(*args, **kwargs)))


def encoded(item):
    """As the API server stores and serves it."""
    return json.dumps(item, separators=(",", ":")).encode()


def ledger(*pods, machine=MACHINE, **settings):
    found = Ledger.empty(policy_for(machine, Settings(**{"reserved_cpus": 1, **settings})))
    for each in pods:
        found = found.commit(each.key, found.offer(each.spec.demand))
    return found


def ours(*pods, **settings):
    return document("worker", ledger(*pods, **settings), pods)


def with_attributes(item, changes):
    """A value of None removes the attribute."""
    values = {each["name"]: each["value"] for each in item["attributes"]} | changes
    return item | {"attributes": _attributes(values)}


def _attributes(values):
    return [{"name": name, "value": value} for name, value in values.items() if value is not None]


def _zone(name, kind, resources, parent="", sets=()):
    keys = ("name", "capacity", "allocatable", "available")
    rows = [dict(zip(keys, (r, *map(str, n)), strict=True)) for r, n in resources.items()]
    attributes = _attributes(dict(sets))
    return {
        "name": name,
        "type": kind,
        "parent": parent,
        "resources": rows,
        "attributes": attributes,
    }


def _object(zones, version="v1alpha2", annotations=(), **fields):
    return {
        "apiVersion": f"topology.node.k8s.io/{version}",
        "kind": "NodeResourceTopology",
        "metadata": {"name": "worker", "annotations": dict(annotations)},
        "zones": zones,
        **fields,
    }


def exporter(*zones, policy="single-numa-node", scope="container", fingerprint=None):
    """Each zone maps a resource to its capacity, allocatable and available."""
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "nodeTopologyPodsFingerprint": fingerprint,
    }
    listed = [_zone(f"node-{n}", "Node", resources) for n, resources in enumerate(zones)]
    return _object(listed, attributes=_attributes(attributes))


def nfd(policy="SingleNUMANodeContainerLevel"):
    zones = [
        _zone("node-0", "Node", {"cpu": (8, 6, 2), "example.com/nic": (2, 2, 1)}),
        _zone("node-1", "Node", {"cpu": (8, 8, 6)}),
    ]
    return _object(zones, "v1alpha1", topologyPolicies=[policy])


def nri_plugins(shared="8-14"):
    """Two sockets, each one NUMA node, so neither has a NUMA zone. The first has two caches."""

    def pool(name, kind, parent, count, nodes, free, **more):
        sets = {"memory set": nodes, "shared cpuset": free}
        sets |= {f"{name} cpuset": cpus for name, cpus in more.items()}
        resources = {"memory": (8 * GIB,) * 3, "cpu": (count, count, "2500m")}
        return _zone(name, kind, resources, parent, sets)

    return _object(
        [
            pool("socket #0/L3 cache #0", "L3 cache", "socket #0", 4, "0", "1-3", reserved="0"),
            pool("socket #0/L3 cache #1", "L3 cache", "socket #0", 4, "0", "4-7"),
            pool("socket #0", "socket", "root", 8, "0", "1-7", reserved="0"),
            pool("socket #1", "socket", "root", 7, "1", shared, isolated="15"),
            pool("root", "virtual node", "", 15, "0,1", f"1-7,{shared}", reserved="0"),
        ],
        attributes=_attributes({"TopologyPolicy": "topology-aware"}),
    )


def koordinator(policy="static"):
    """Core ids repeat in each socket. Koordinator itself has pinned CPUs 3 and 7."""
    cpus = [{"id": n, "core": n % 2, "socket": n % 4 // 2, "node": n % 4 // 2} for n in range(8)]
    annotations = {
        "node.koordinator.sh/cpu-topology": {"detail": cpus},
        "node.koordinator.sh/pod-cpu-allocs": [
            {"namespace": "default", "name": "db", "uid": "uid-db", "cpuset": "1,5"}
        ],
        "node.koordinator.sh/cpu-shared-pools": [{"cpuset": "0,4"}, {"node": 1, "cpuset": "2,6"}],
        "kubelet.koordinator.sh/cpu-manager-policy": {
            "policy": policy,
            "options": {"full-pcpus-only": "true"},
            "reservedCPUs": "0,4",
        },
    }
    texts = {name: json.dumps(value) for name, value in annotations.items()}
    return _object([], "v1alpha1", texts, topologyPolicies=["None"])
