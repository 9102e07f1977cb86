"""Objects for the engine's tests, read from manifests as a user's would be."""

import json

from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.engine import Bind, Engine, Preempt
from corefit.hardware import synthetic
from corefit.objects.kinds import KINDS
from corefit.objects.node import HOSTNAME, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Four caches of four CPUs. The first CPU is reserved.
MACHINE = "package:2 numa:1 l3:2 core:4 pu:1"


def read(kind, key, metadata=None, **body):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace} | (metadata or {})
    return KINDS[kind].read(json.dumps({"metadata": metadata, **body}).encode())


def node(name, cpu=16, zone=None, labels=None, images=(), more=None, declared=(), **spec):
    labels = {HOSTNAME: name} | ({ZONE: zone} if zone else {}) | (labels or {})
    allocatable = {"cpu": cpu, "memory": "64Gi", "pods": 110} | (more or {})
    status = {"allocatable": allocatable, "images": images, "declaredFeatures": declared}
    return read("Node", name, {"labels": labels}, spec=spec, status=status)


def pod(key, on="", cpu="100m", labels=None, metadata=None, container=None, **spec):
    container = {"name": "main", "resources": {"requests": {"cpu": cpu}}} | (container or {})
    spec = {"nodeName": on, "containers": [container]} | spec
    return read("Pod", key, {"labels": labels or {}} | (metadata or {}), spec=spec)


def pinned(key, cpus, require=None, **more):
    metadata = {"annotations": {"corefit.dev/require": require} if require else {}}
    container = {"resources": {"limits": {"cpu": cpus, "memory": "1Gi"}}}
    return pod(key, metadata=metadata, container=container, **more)


def ledger(policy="cachefit", machine=MACHINE, **settings):
    settings = Settings(policy=policy, reserved_cpus=1, **settings)
    return Ledger.empty(policy_for(synthetic.parse(machine), settings))


def term(app, key=HOSTNAME, **more):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}


def near(*terms):
    return {"podAffinity": {REQUIRED: terms}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: terms}}


def spread(app, key=ZONE, when="DoNotSchedule", **more):
    return {"maxSkew": 1, "whenUnsatisfiable": when, **term(app, key), **more}


def engine_of(*objects, profile=None, cached=True):
    engine = Engine(profile, cached=cached)
    for each in objects:
        engine.put(each)
    return engine


def decide(engine, pod, verdicts=None):
    """The pod's Bind or, if it fits nowhere as things stand, its Wait."""
    decision = engine.schedule(pod, verdicts)
    return decision.wait if isinstance(decision, Preempt) else decision


def place(engine, pod):
    """Decide and commit. Returns the node."""
    placement = decide(engine, pod)
    assert isinstance(placement, Bind), placement.message
    engine.commit(placement)
    return placement.node


def feasible(engine, pod):
    return list(engine.explain(pod).scores)


def points(engine, pod, rule):
    return {node: scores.get(rule) for node, scores in engine.explain(pod).scores.items()}
