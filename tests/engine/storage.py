"""Small clusters with storage, written as the API server would return them."""

import json

from corefit.engine import Engine, VolumeReservation, Wait
from corefit.engine.rules.volumes.claims import claim_keys
from corefit.objects.kinds import KINDS
from corefit.objects.node import HOSTNAME
from tests.engine.making import decide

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


def csi_driver(reports_capacity=True, required=False):
    spec = {"storageCapacity": reports_capacity, "preventPodSchedulingIfMissing": required}
    return manifest("CSIDriver", DRIVER, spec=spec)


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
        self.engine = Engine(profile, cached=cached)
        self.put(node("a"), node("b"), *objects)

    def put(self, *objects):
        for each in objects:
            self.engine.put(read(each))

    def delete(self, *objects):
        for each in map(read, objects):
            self.engine.delete(each.kind, each.key)

    def feasible(self, pod):
        return " ".join(sorted(self.engine.explain(read(pod)).scores))

    def why_not(self, pod):
        return decide(self.engine, read(pod)).message.partition(": ")[2].removesuffix(".")

    def place(self, pod):
        """Returns its node, or None."""
        if isinstance(decision := decide(self.engine, read(pod)), Wait):
            return None
        self.engine.commit(decision)
        return decision.node

    def bindings(self, name):
        """What is reserved for the claims of a pod that has been placed, by claim."""
        placed = self.engine.pod(f"default/{name}")
        reserved = (
            self.engine.get(VolumeReservation, key) for key in (placed and claim_keys(placed)) or ()
        )
        return {each.key.partition("/")[2]: each.volume for each in reserved if each}

    def wakes(self, pod, put=(), delete=()):
        """Whether these changes would have a waiting pod tried again."""
        waiting = decide(self.engine, read(pod))
        self.engine.news()
        self.put(*put)
        self.delete(*delete)
        return bool(waiting.helped_by & self.engine.news())
