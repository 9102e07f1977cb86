"""Would one more node help a pod? A spare node is added in a transaction, to find out."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from corefit.allocator.ledger import Ledger
from corefit.controllers.replicas import moved
from corefit.controllers.resource_claims import slice_for, slices_by_node
from corefit.engine import Reason, Wait
from corefit.objects.node import ZONE, Node
from corefit.objects.pod import Pod
from corefit.objects.resource_slices import ResourceSlice
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import pending_after


class Spare(NamedTuple):
    node: Node
    ledger: Ledger | None
    daemons: list[Pod]
    slices: list[ResourceSlice]


def spares_like(cluster: SimulatedCluster, names: Iterable[str]) -> list[Spare]:
    """An empty twin for each kind of node among these, in each zone."""
    engine = cluster.engine
    nodes = {name: info.node for name, info in engine.nodes().items()}
    values = Counter(key for key, _ in {each for n in nodes.values() for each in n.labels.items()})
    # A label that differs on every node names the node, as the host name does.
    naming = {key for key, count in values.items() if count == len(nodes) and "host" in key}
    naming |= {key for key, count in values.items() if count == len(nodes) > 3} - {ZONE}
    spares: dict[object, Spare] = {}
    slices = slices_by_node(engine.all(ResourceSlice))
    for model in map(nodes.__getitem__, names):
        shared = frozenset(each for each in model.labels.items() if each[0] not in naming)
        devices = frozenset((s.spec.driver, len(s.spec.devices)) for s in slices[model.name])
        if (kind := (shared, model.taints, model.allocatable.get("cpu"), devices)) not in spares:
            name = f"like-{model.name}"
            labels = model.labels | dict.fromkeys(naming, name)
            node = replace(model, name=name, labels=labels, unschedulable=False, made_up=True)
            ledger = engine.ledger(model.name)
            daemons = [moved(pod, node) for pod in engine.pods_on(model.name) if pod.tied_to_node]
            own = [slice_for(name, each) for each in slices[model.name]]
            spares[kind] = Spare(node, ledger and Ledger.empty(ledger.policy), daemons, own)
    return list(spares.values())


def obstacles(
    cluster: SimulatedCluster, spares: list[Spare], pods: Iterable[Pod]
) -> dict[str, list[Reason]]:
    """What keeps each pod off all the spares. A pod that one of them takes is left out."""
    engine, found = cluster.engine, {}
    names = {spare.node.name for spare in spares}
    with engine.transaction():
        for node, ledger, daemons, slices in spares:
            engine.put(node)
            for each in slices:
                engine.put(each)
            engine.set_ledger(node.name, ledger)
            pending_after(cluster, daemons)
        for pod in pods:
            explanation = engine.explain(pod)
            reasons = [why for why, nodes in explanation.ruled_out if not names.isdisjoint(nodes)]
            if isinstance(explanation.decision, Wait) and explanation.decision.veto:
                reasons = [explanation.decision.veto]
            refusals = [explanation.on(name).rejection for name in names & {*engine.feasible(pod)}]
            if all(refusals):
                found[pod.key] = reasons + [Reason(f"node(s) {r.cause}") for r in refusals if r]
    return found
