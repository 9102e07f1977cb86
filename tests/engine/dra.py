"""DRA objects for the engine's tests. `lab.dra` has their manifests."""

import json

from corefit.engine import Bind
from corefit.objects.kinds import KINDS
from lab import dra
from tests.engine import making

OWN = f'device.attributes["{dra.DRIVER}"]'


def read(manifest):
    return KINDS[manifest["kind"]].read(json.dumps(manifest).encode())


def engine_with(*manifests, nodes="a", version="", **options):
    """The class `gpu` takes any device."""
    status = {"allocatable": {"cpu": 16, "memory": "64Gi", "pods": 999}}
    status["nodeInfo"] = {"kubeletVersion": version}
    labelled = [{"labels": {making.HOSTNAME: name}} for name in nodes]
    made = [making.read("Node", n, m, status=status) for n, m in zip(nodes, labelled, strict=True)]
    return making.engine_of(*made, *map(read, [dra.device_class(), *manifests]), **options)


def asking(engine, *requests, name="p", make=making.pod, **more):
    """A pod with one claim, named as the pod is, from a template that is put in the engine."""
    spec = {key: more.pop(key) for key in ("constraints", "config") if key in more}
    engine.put(read(template := dra.template(f"default/{name}", *requests, **spec)))
    return make(name, resourceClaims=dra.uses(template), **more)


def outcome(engine, pod, commit=True):
    """The node and the names of the devices, or else why the pod waits."""
    decision = making.decide(engine, pod)
    if not isinstance(decision, Bind):
        return decision.message
    if commit:
        engine.commit(decision)
    names = [device for each in decision.reservations for *_, device in each.allocation.ids]
    return " ".join([decision.node, *names])


def allocated(claim, node, *devices, users=()):
    results = [{"request": "a", "driver": dra.DRIVER, "pool": node, "device": d} for d in devices]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    reserved = [{"resource": "pods", "name": name, "uid": name} for name in users]
    return claim | {"status": {"allocation": allocation, "reservedFor": reserved}}
