"""Small clusters with storage, written as the API server would return them."""

import json

from corefit.engine.core import Engine
from corefit.engine.decisions import Unplaced
from corefit.engine.explanation import explain
from corefit.objects.kinds import KINDS
from corefit.objects.node import HOSTNAME

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def manifest(kind, name, metadata=None, **body):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def node(name, labels=None):
    status = {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}
    return manifest("Node", name, {"labels": {HOSTNAME: name, **(labels or {})}}, status=status)


def pod(name, *volumes, on="", labels=None, **spec):
    """A volume is a source, or the name of a claim."""
    sources = [
        {"persistentVolumeClaim": {"claimName": v}} if isinstance(v, str) else v for v in volumes
    ]
    spec |= {
        "containers": [{"name": "app"}],
        "volumes": [{"name": f"v{index}", **source} for index, source in enumerate(sources)],
        "nodeName": on,
    }
    return manifest("Pod", name, {"labels": labels or {}}, spec=spec)


def storage_class(name="local", provisioner=NO_PROVISIONER, delayed=True, default=False, **more):
    mode = "WaitForFirstConsumer" if delayed else "Immediate"
    notes = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    body = {"provisioner": provisioner, "volumeBindingMode": mode, **more}
    return manifest("StorageClass", name, {"annotations": notes}, **body)


def volume(name, on=None, size=10, of="local", key=HOSTNAME, labels=None, **spec):
    """`on` is the values of the label `key` that it can be had from."""
    spec = {
        "storageClassName": of,
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": ["ReadWriteOnce"],
        **spec,
    }
    if on:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": on.split()}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return manifest("PersistentVolume", name, {"labels": labels or {}}, spec=spec)


def claim(name, size=10, of="local", bound_to="", node="", **spec):
    notes = {"pv.kubernetes.io/bind-completed": "yes"} if bound_to else {}
    notes |= {"volume.kubernetes.io/selected-node": node} if node else {}
    spec = {
        "storageClassName": of,
        "resources": {"requests": {"storage": f"{size}Gi"}},
        "accessModes": ["ReadWriteOnce"],
        "volumeName": bound_to,
        **spec,
    }
    return manifest("PersistentVolumeClaim", name, {"annotations": notes}, spec=spec)


def reference(name):
    return {"namespace": "default", "name": name}


def disk(name, driver=DRIVER):
    """A CSI volume and its claim, both of this name."""
    source = {"driver": driver, "volumeHandle": name}
    return volume(name, csi=source, claimRef=reference(name)), claim(name, bound_to=name)


def csi_node(name, count, driver=DRIVER):
    drivers = [{"name": driver, "allocatable": {"count": count}}]
    return manifest("CSINode", name, spec={"drivers": drivers})


def csi_driver(reports_capacity=True):
    return manifest("CSIDriver", DRIVER, spec={"storageCapacity": reports_capacity})


def capacity(on, size, of="local"):
    body = {"nodeTopology": {"matchLabels": {HOSTNAME: on}}, "capacity": f"{size}Gi"}
    return manifest("CSIStorageCapacity", on, storageClassName=of, **body)


def attachment(name, on):
    spec = {"attacher": DRIVER, "nodeName": on, "source": {"persistentVolumeName": name}}
    return manifest("VolumeAttachment", name, spec=spec)


def read(given):
    return KINDS[given["kind"]].read(json.dumps(given).encode())


class Site:
    """An engine that takes manifests. It starts with the nodes a and b."""

    def __init__(self, *objects, profile=None, cached=True):
        self.engine = Engine(profile, cached)
        self.put(node("a"), node("b"), *objects)

    def put(self, *objects):
        for each in objects:
            self.engine.put(read(each))

    def delete(self, *objects):
        for each in map(read, objects):
            self.engine.delete(each.kind, each.key)

    def feasible(self, pod):
        return " ".join(sorted(explain(self.engine, read(pod)).scores))

    def why_not(self, pod):
        return self.engine.decide(read(pod)).message.partition(": ")[2].removesuffix(".")

    def place(self, pod):
        """Returns its node, or None."""
        if isinstance(decision := self.engine.decide(read(pod)), Unplaced):
            return None
        self.engine.commit(read(pod), decision)
        return decision.node

    def bindings(self, name):
        return {key.partition("/")[2]: to for key, to in self.engine.bindings(f"default/{name}")}

    def wakes(self, pod, put=(), delete=()):
        """Whether these changes would have a waiting pod tried again."""
        waiting = self.engine.decide(read(pod))
        self.engine.news()
        self.put(*put)
        self.delete(*delete)
        return bool(waiting.helped_by & self.engine.news())
