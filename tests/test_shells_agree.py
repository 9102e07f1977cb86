"""The planner and the live scheduler are given the same random events, and decide alike."""

import asyncio
import copy
import json
import random

import pytest

from corefit.engine import Bind, Profile
from corefit.objects.gangs import gang_of
from corefit.objects.manifests import events_in
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Planner
from corefit.planner.scenario import compose
from corefit.scheduler import attempts, decider
from tests.scheduler.objects import HOSTNAME, agent_lease, group, near, node, pod, report, requiring
from tests.scheduler.simulation import Simulation

NODES = "abcde"
SETTINGS = ({"policy": "cachefit"}, {"topology_policy": "single-numa-node"}, {})
GANGS = {"humble": 0, "racked": 5, "urgent": 9}  # with their priorities


def racked(name, **spec):
    made = node(name, 15, **spec)
    made["metadata"]["labels"]["rack"] = str(NODES.index(name) % 2)
    return made


def any_pod(chance, name, gang=""):
    app, priority = chance.choice("xy"), chance.choice([0, 0, 5, 9])
    metadata = {"uid": name, "labels": {"app": app}}
    if gang:
        metadata["labels"]["scheduling.x-k8s.io/pod-group"], priority = gang, GANGS[gang]
    spread = {"maxSkew": 1, "topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    trait = chance.choice(
        [
            {},
            {},
            {"affinity": near(app, "podAntiAffinity")},
            {"affinity": near(chance.choice("xy"))},
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]},
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
        ]
    )
    if pinned := chance.random() < 0.6:
        metadata |= chance.choice([{}, {}, requiring("l3"), requiring("numa")])
    if gang == "racked":
        wish = {"kueue.x-k8s.io/podset-required-topology": "rack"}
        metadata["annotations"] = metadata.get("annotations", {}) | wish
    size = chance.choice([1, 2, 3, 4, 7])
    return pod(name, size, pinned=pinned, metadata=metadata, priority=priority, **trait)


def settle(sim, decisions):
    """Decide all that can be. As in a plan, victims go at once and nobody is backed off."""
    while queued := attempts.next_pod(sim.state, float("inf")):
        for step in asyncio.run(decider.decide(sim.state, [], queued, lambda: sim.now)):
            match step:
                case attempts.Binding(bind=bind):
                    sim.binds[bind.pod.name] = step
                    sim.confirm(bind.pod.name)
                    decisions[bind.pod.name] = bind.node, bind.offer, bind.certainty
                case decider.Eviction(victims=victims):
                    for victim in victims:
                        sim.delete(victim.name)


@pytest.mark.parametrize("with_gangs", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_planner_and_the_scheduler_decide_alike(seed, with_gangs):
    chance, sim, events, live = random.Random(seed), Simulation(), [], {}

    def happen(change, item):
        events.append({"type": change, "object": {"apiVersion": "v1"} | copy.deepcopy(item)})
        sim.delete(item["metadata"]["name"], item["kind"]) if change == "DELETED" else sim.put(item)
        settle(sim, live)

    for name in NODES:
        happen("ADDED", racked(name))
        if name != "e":
            happen("ADDED", report(name, **chance.choice(SETTINGS)))
        if name != "d":
            happen("ADDED", agent_lease(name))
    for number in range(60):
        if with_gangs and number % 8 == 4:  # A group may come after its pods, and may change.
            happen("MODIFIED", group(list(GANGS)[number // 8 % 3], chance.randint(2, 4)))
        pods = [item for (kind, _), item in sim.objects.items() if kind == "Pod"]
        if (draw := chance.random()) < 0.7 or not pods:
            gang = chance.choice([*GANGS, "", ""]) if with_gangs else ""
            happen("ADDED", any_pod(chance, f"p{number}", gang))
        elif draw < 0.9:
            happen("DELETED", chance.choice(pods))
        else:
            happen("MODIFIED", racked(chance.choice(NODES), unschedulable=chance.random() < 0.4))

    written = [each for event in events for each in events_in(json.dumps(event).encode(), "")]
    outcomes = Planner(SimulatedCluster(compose(written, [], Profile()))).run()
    binds = [each.decision for each in outcomes if isinstance(each.decision, Bind)]
    assert {b.pod.name: (b.node, b.offer, b.certainty) for b in binds} == live
    assert (
        any(gang_of(each.pod) for each in binds)
        if with_gangs
        else any(each.victims for each in outcomes)
    )
