"""A small cluster that changes at random, and is told to a cached and an uncached engine.

To cover a new kind of object, add a method to `CHANGES`, and a pod that reads it to `traits`.
"""

import random

from corefit.engine import Bind, Engine, Profile
from corefit.objects.node import HOSTNAME, ZONE
from corefit.objects.pod import Pod
from tests.engine import making
from tests.engine.making import PREFERRED, REQUIRED, decide

APPS = ("web", "db")
NAMESPACES = ("shop", "bank")
IMAGE = "example.com/big:1"
PROFILES = (
    Profile(),
    Profile(),
    Profile(strategy="MostAllocated", weights={"InterPodAffinity": 9}),
    Profile(strategy="RequestedToCapacityRatio", curve=((0, 2), (40, 10), (100, 0))),
)
# How often each happens.
CHANGES = {
    "change_node": 3,
    "change_ledger": 2,
    "change_namespace": 2,
    "change_service": 1,
    "change_workload": 1,
    "change_budget": 2,
    "bind_anywhere": 5,
    "schedule": 9,
    "update_pod": 3,
    "delete_pod": 5,
}


class Churn(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.profile = self.choice(PROFILES)
        self.cached, self.uncached = Engine(self.profile), Engine(self.profile, cached=False)
        self.engines = self.cached, self.uncached
        self.objects = {}
        self.serial = 0
        self.names = [f"node-{index:02}" for index in range(self.choice([3, 4, 6, 24]))]
        # A few sorts of pod, which recur, so that their rankings are kept and repaired.
        self.sorts = [self.new_sort(f"sort-{index}") for index in range(6)]
        for name in self.sample(self.names, len(self.names)):
            self.put(self.new_node(name))
            self.change_ledger()
        for _ in range(4):
            self.change_namespace()

    def step(self):
        getattr(self, *self.choices(list(CHANGES), list(CHANGES.values())))()

    def rebuilt(self):
        """An engine that has seen only today's objects. Ledgers are history, so they are copied."""
        objects = self.sample(list(self.objects.values()), len(self.objects))
        engine = making.engine_of(*objects, profile=self.profile)
        for name, info in self.uncached.nodes().items():
            engine.set_ledger(name, info.ledger)
        return engine

    def put(self, new):
        self.objects[new.kind, new.key] = new
        for engine in self.engines:
            engine.put(new)

    def delete(self, old):
        self.objects.pop((old.kind, old.key), None)
        for engine in self.engines:
            engine.delete(old.kind, old.key)

    def put_or_delete(self, each):
        (self.put if self.chance(0.75) else self.delete)(each)

    def chance(self, probability):
        return self.random() < probability

    def any_pod(self):
        pods = [each for each in self.objects.values() if isinstance(each, Pod)]
        return self.choice(pods) if pods else None

    # What is made

    def new_node(self, name):
        taint = {"key": "spot", "effect": self.choice(["NoSchedule", "PreferNoSchedule"])}
        return making.node(
            name,
            cpu=self.choice([6, 15, 15]),
            zone=self.choice(["a", "a", "b", "b", "c", None]),
            labels={"disk": self.choice(["ssd", "hdd"])},
            images=[{"names": [IMAGE], "sizeBytes": 900 << 20}] * self.chance(0.4),
            more={"pods": self.choice([2, 110, 110])},
            taints=[taint] * self.chance(0.25),
            unschedulable=self.chance(0.1),
            declared=["UserNamespacesHostNetworkSupport"] * self.chance(0.6),
        )

    def traits(self):
        """Things that a pod's spec may say."""
        ssd = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
        named = {"key": "metadata.name", "operator": "In", "values": [self.choice(self.names)]}
        only_there = {"nodeSelectorTerms": [{"matchFields": [named]}]}
        wish = {PREFERRED: [{"weight": 50, "podAffinityTerm": self.new_term()}]}
        return [
            {"nodeSelector": {"disk": "ssd"}},
            {"tolerations": [{"operator": "Exists"}]},
            {"hostNetwork": True, "hostUsers": False},
            {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 9, "preference": ssd}]}}},
            {"affinity": {"nodeAffinity": {REQUIRED: only_there}}},
            {"affinity": making.near(self.new_term())},
            {"affinity": making.apart(self.new_term())},
            {"affinity": making.apart(self.new_term(), self.new_term())},
            {"affinity": {self.choice(["podAffinity", "podAntiAffinity"]): wish}},
            {"topologySpreadConstraints": [self.new_spread("DoNotSchedule")]},
            {"topologySpreadConstraints": [self.new_spread("ScheduleAnyway")]},
        ]

    def new_term(self):
        prod = {"namespaceSelector": {"matchLabels": {"env": "prod"}}}
        where = self.choice([{}, {}, prod, {"namespaceSelector": {}}, {"namespaces": ["bank"]}])
        return making.term(self.choice(APPS), self.choice([HOSTNAME, ZONE]), **where)

    def new_spread(self, when):
        more = self.choice([{}, {}, {"minDomains": 3}, {"nodeTaintsPolicy": "Honor"}])
        return making.spread(self.choice(APPS), self.choice([HOSTNAME, ZONE]), when, **more)

    def new_sort(self, name):
        key, app = f"{self.choice(NAMESPACES)}/{name}", self.choice(APPS)
        spec = {"labels": {"app": app}, "priority": self.choice([0, 5, 9])}
        for trait in self.sample(self.traits(), self.choice([0, 1, 1, 2])):
            spec |= trait
        if self.chance(0.35):
            require = self.choice([None, None, "l3", "numa"])
            return making.pinned(key, self.choice([1, 2, 3, 4, 6]), require, **spec)
        owners = [{"kind": "ReplicaSet", "name": app, "controller": True}] * self.chance(0.5)
        port = {"ports": [{"hostPort": 80}]}
        return making.pod(
            key,
            cpu=self.choice(["0", "700m", "2", "5", "11"]),
            metadata={"ownerReferences": owners},
            container=self.choice([{}, {}, {"image": IMAGE}, port]),
            **spec,
        )

    def new_pod(self):
        """Now and then it has the name of one that is running, which it replaces."""
        sort = self.choice(self.sorts)
        self.serial += 1
        key = f"{sort.namespace}/pod-{self.serial % 40}"
        return sort.replace(key=key, uid=str(self.serial), started=self.any_time())

    def any_time(self):
        return self.choice(["", *(f"2025-01-0{day}T00:00:00Z" for day in range(1, 5))])

    # What happens

    def change_node(self):
        self.put_or_delete(self.new_node(self.choice(self.names)))

    def change_ledger(self):
        options = frozenset(self.choice([[], ["prefer-align-cpus-by-uncorecache"]]))
        alignment = self.choice(["none", "single-numa-node"])
        kubelet = making.ledger("kubelet", cpu_options=options, topology_policy=alignment)
        idle = making.ledger("kubelet", cpu_policy="none")
        ledger = self.choice([None, idle, *[kubelet, making.ledger("cachefit")] * 3])
        if self.cached.node(name := self.choice(self.names)):
            for engine in self.engines:
                engine.set_ledger(name, ledger)

    def change_namespace(self):
        labels = {"env": self.choice(["prod", "prod", "dev"])}
        self.put_or_delete(making.read("Namespace", self.choice(NAMESPACES), {"labels": labels}))

    def change_service(self):
        spec = {"selector": {"app": self.choice(APPS)}}
        self.put_or_delete(making.read("Service", f"{self.choice(NAMESPACES)}/front", spec=spec))

    def change_workload(self):
        spec = {
            "selector": {"matchLabels": {"app": self.choice(APPS)}},
            "template": {"spec": {"containers": [{"name": "main"}]}},
        }
        key = f"{self.choice(NAMESPACES)}/{self.choice(APPS)}"
        self.put_or_delete(making.read("ReplicaSet", key, spec=spec))

    def change_budget(self):
        spec = {"selector": {"matchLabels": {"app": self.choice(APPS)}}, "minAvailable": 2}
        status = self.choice([{}, {"disruptionsAllowed": 0}, {"disruptionsAllowed": 1}])
        key = f"{self.choice(NAMESPACES)}/budget"
        self.put_or_delete(making.read("PodDisruptionBudget", key, spec=spec, status=status))

    def bind_anywhere(self):
        """As another scheduler might, perhaps to a node that is full, or not seen yet."""
        self.put(self.new_pod().replace(node=self.choice(self.names)))

    def schedule(self):
        pod = self.new_pod()
        self.delete(pod)
        if isinstance(placement := decide(self.cached, pod), Bind):
            self.objects[pod.kind, pod.key] = placement.pod
            for engine in self.engines:
                engine.commit(placement)

    def update_pod(self):
        if pod := self.any_pod():
            changes = [
                {"labels": {"app": self.choice(APPS)}},
                {"terminating": True},
                {"phase": "Succeeded"},
                {"started": self.any_time()},
                {"spec": self.choice(self.sorts).spec},  # more than a resize could change
            ]
            self.put(pod.replace(**self.choice(changes)))

    def delete_pod(self):
        if pod := self.any_pod():
            self.delete(pod)
