"""Seeded lives of a node, over the wire. No CPU is ever lost or held twice."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress
from itertools import combinations

import pytest

from corefit.agent.nri.messages import ContainerState
from corefit.allocator.offer import Offer
from corefit.hardware import cpuset
from corefit.objects.pod import read_pod
from lab.managed_node import ManagedNode, container, pod
from lab.runtime import Failed

MACHINE = "package:2 numa:1 l3:2 core:3 pu:2"
STEPS = 120
SETTINGS = [
    {"reservedSystemCPUs": "0"},
    {},
    {"reservedSystemCPUs": "0", "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}},
    {"memoryManagerPolicy": "Static", "topologyManagerPolicy": "restricted"},
    {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"},
]


class Life:
    """One pod, as its kubelet takes it through its containers."""

    def __init__(self, node, rng, name):
        def some(prefix, most, least=0):
            return [
                container(f"{prefix}{n}", rng.choice(sizes), memory=rng.choice(["1Mi", "900Mi"]))
                for n in range(rng.randint(least, most))
            ]

        self.node, self.rng, self.ids = node, rng, {}
        self.guaranteed = rng.random() < 0.75
        sizes = [1, 2, 2, 3, 4, 6, "500m"] if self.guaranteed else [None]
        inits = [c | rng.choice([{}, {}, {"restartPolicy": "Always"}]) for c in some("i", 2)]
        require = rng.choice([{}, {}, {"corefit.dev/require": "l3"}])
        self.pod = pod(name, *some("a", 2, 1), inits=inits, annotations=require)
        self.containers = {each["name"]: each for each in (*inits, *self.pod["spec"]["containers"])}
        self.inits = {each["name"] for each in inits if "restartPolicy" not in each}
        self.statuses, self.sizes, self.done, self.over = {}, {}, set(), False
        self.key = f"default/{name}"
        if node.manager and rng.random() < 0.5:
            self._schedule()
        if rng.random() < 0.85:  # or else the agent's watch lags behind the kubelet's
            node.put(self.pod)

    def _schedule(self):
        demand = read_pod(json.dumps(self.pod).encode()).spec.demand
        if demand and isinstance(offer := self.node.ledger.offer(demand), Offer):
            cpus = {grant.container: cpuset.show(grant.cpus) for grant in offer.grants}
            self.pod["metadata"]["annotations"]["corefit.dev/cpus"] = json.dumps(cpus)
            self.pod["spec"]["schedulerName"] = "corefit"
            self.pod["status"]["conditions"] = [{"type": "PodScheduled", "status": "True"}]

    @property
    def listed(self):
        return self.pod["metadata"]["uid"] in self.node.pods

    def wants(self, name):
        size = self.sizes.get(name) or self._limit(name)
        return int(size) if size and size.isdigit() else 0

    def _limit(self, name):
        return self.containers[name]["resources"].get("limits", {}).get("cpu")

    async def step(self):
        """Does one thing, and names it."""
        node, rng = self.node, self.rng
        if "deletionTimestamp" in self.pod["metadata"]:
            if self.ids:
                await node.stop(self.ids.popitem()[1])
                return "stop"
            if self.listed:
                node.delete(self.pod)
            self.over = True
            return "delete"
        what = rng.choices(["advance", "crash", "resize", "end", "report"], [12, 2, 2, 1, 3])[0]
        running = [
            n for n, id_ in self.ids.items() if node.containers[id_].state == ContainerState.RUNNING
        ]
        if what == "crash" and running:
            await node.stop(self.ids.pop(rng.choice(running)))
        elif what == "resize" and self.guaranteed and (lasting := set(running) - self.inits):
            name = rng.choice(sorted(lasting))
            limits = self.containers[name]["resources"]["limits"]
            old, limits["cpu"] = limits["cpu"], rng.choice(["1", "2", "5", "1500m"])
            try:
                await node.resize(self.ids[name], self.pod)
                self.sizes[name] = limits["cpu"]
            except Failed:
                limits["cpu"], what = old, "refused resize"
            node.put(self.pod)
        elif what == "end":
            self.pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
            if self.listed:
                rng.choice([node.put, node.put, node.delete])(self.pod)  # the last is by force
        elif what == "report":
            self.report()
        else:
            return await self._advance()
        return what

    def report(self):
        self.pod["status"]["containerStatuses"] = list(self.statuses.values())
        self.node.put(self.pod)

    async def _advance(self):
        for name in self.containers:
            if name in self.done:
                continue
            try:
                if name not in self.ids:
                    self.ids[name] = await self.node.create(self.pod, name)
                    self.sizes[name] = self._limit(name)
                    return "create"
                if self.node.containers[self.ids[name]].state == ContainerState.CREATED:
                    await self.node.start(self.ids[name])
                    self.statuses[name] = {"name": name, "containerID": self.ids[name]}
                    return "start"
            except Failed:
                self.ids.pop(name, None)
                return "refused"
            if name in self.inits:
                await self.node.stop(self.ids.pop(name))
                self.done.add(name)
                self.statuses[name]["state"] = {"terminated": {"exitCode": 0}}
                return "finish init"
        return "nothing"


def grants(node):
    """By pod and container. A pod that the API server does not list has its UID added."""
    return {
        ("/".join(key.split("/")[:2]), grant.container): grant
        for key, each in node.ledger.held.items()
        for grant in each
    }


async def check(node, lives):
    """Compares the ledger with the pods and the cgroup files. Gives what is pinned and running."""
    await node.manager.compare_files()
    ledger, held, pinned, unpinned = node.ledger, grants(node), {}, 0
    ledger.validate()
    assert ledger.room.shared
    owed = {(life.key, name): life for life in lives for name in life.containers}
    for (key, name), grant in held.items():
        life = owed[key, name]  # nothing is held for a pod that has gone
        assert grant.cpus.bit_count() == life.wants(name)
        assert name in life.ids or (life.listed and "deletionTimestamp" not in life.pod["metadata"])
        if name in life.done:
            order = list(life.containers)
            later = order[order.index(name) :]
            assert not life.ids.keys() & later, "an init container's CPUs linger"
        if "corefit.dev/require" in life.pod["metadata"]["annotations"]:
            assert node.machine.span(grant.cpus).l3 == 1
    for (key, name), life in owed.items():
        if (id_ := life.ids.get(name)) and node.containers[id_].state == ContainerState.RUNNING:
            if grant := held.get((key, name)):
                pinned[id_] = node.cpus(id_), node.mems(id_)
                assert node.cpus(id_) == grant.cpus
                assert node.quotas(id_) == (None, None)
                assert all(cpuset.of(block.nodes) == node.mems(id_) for block in grant.blocks)
            else:
                assert node.cpus(id_) == ledger.room.shared
                unpinned += bool(life.wants(name))
    assert not any(one & other for (one, _), (other, _) in combinations(pinned.values(), 2))
    assert node.metric("unpinned_containers") == unpinned
    return pinned


async def live(seed, upset):
    """Gives how often each thing happened."""
    rng, lives, seen, pinned = random.Random(seed), [], Counter(), {}
    async with ManagedNode(MACHINE, **SETTINGS[seed % len(SETTINGS)]) as node:
        node.page = 3
        for number in range(STEPS):
            node.loses_next_reply = upset == "lost replies" and rng.random() < 0.3
            if len(lives) < 6 and (not lives or rng.random() < 0.25):
                lives.append(life := Life(node, rng, f"p{number}"))
                what = "bind"
            else:
                what = await (life := rng.choice(lives)).step()
            seen[what] += 1
            lives = [each for each in lives if not each.over]
            if "resize" in what:
                pinned = {id_: at for id_, at in pinned.items() if id_ not in life.ids.values()}

            if upset == "outages" and rng.random() < 0.2:
                await (node.kill_agent() if node.manager else node.start_agent())
            elif upset == "kills":
                await check(node, lives)
                await node.kill_agent()
                await node.start_agent()
            elif upset == "runtime restarts":
                held = node.ledger.held
                node.hang_up()
                await node.synchronized()
                after = grants(node)
                for key, each in held.items():
                    assert all(after.get((key, g.container), g).cpus == g.cpus for g in each)
            if node.manager:
                await node.synchronized()
                before, pinned = pinned, await check(node, lives)
                assert all(pinned.get(i) == at for i, at in before.items() if i in node.containers)
                assert upset or node.metric("drift_total") == 0
                assert upset or node.metric("unpinned_containers") == 0

        if not node.manager:
            await node.start_agent()
        for life in lives:
            for id_ in life.ids.values():
                await node.stop(id_)
            with suppress(KeyError):
                node.delete(life.pod)
        await node.synchronized()
        assert not node.ledger.held
        node.ledger.validate()
    return seen


@pytest.mark.parametrize("upset", ["", "kills", "outages", "runtime restarts", "lost replies"])
def test_no_cpu_is_lost_or_held_twice_and_nothing_that_runs_is_moved(upset):
    seen = sum((asyncio.run(live(seed, upset)) for seed in range(len(SETTINGS))), Counter())
    assert {"crash", "resize", "finish init", "refused", "stop", "delete"} <= seen.keys()
