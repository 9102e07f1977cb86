"""Rollouts with known ends. A test with no cluster and one with a real one both use them."""

from typing import NamedTuple

from tests.planner.questions import workload


class RolloutCase(NamedTuple):
    """The nodes have 10 CPUs each. The end is how many new pods run, and how many old ones."""

    kind: str
    nodes: int
    replicas: int
    cpus: tuple[int, int]  # before and after
    fields: dict
    end: tuple[int, int]
    sticks: bool
    quota: int | None = None

    def version(self, number, **spec):
        item = workload("web", self.replicas, self.cpus[number], self.kind, self.fields, **spec)
        item["spec"]["template"].pop("status")
        item["spec"]["template"].pop("kind")
        item["spec"]["template"]["spec"]["containers"][0]["image"] = f"web:{number}"
        return item | {"apiVersion": "apps/v1"}

    def policies(self):
        quota = {"kind": "ResourceQuota", "apiVersion": "v1", "metadata": {"name": "team"}}
        return [quota | {"spec": {"hard": {"cpu": self.quota}}}] if self.quota else []


def surge(most, unavailable, field="strategy"):
    return {field: {"rollingUpdate": {"maxSurge": most, "maxUnavailable": unavailable}}}


def partition(first):
    return {"updateStrategy": {"rollingUpdate": {"partition": first}}}


RECREATE = {"strategy": {"type": "Recreate"}}
CASES = {
    "room to surge": RolloutCase("Deployment", 1, 2, (2, 3), {}, (2, 0), False),
    "no room to surge": RolloutCase("Deployment", 1, 2, (5, 5), {}, (0, 2), True),
    "a quarter unavailable": RolloutCase("Deployment", 1, 5, (2, 2), {}, (5, 0), False),
    "deleting first": RolloutCase("Deployment", 1, 2, (5, 5), surge(0, 1), (2, 0), False),
    "grows until full": RolloutCase("Deployment", 1, 4, (1, 3), surge(1, 0), (2, 2), True),
    "recreated": RolloutCase("Deployment", 1, 2, (5, 4), RECREATE, (2, 0), False),
    "recreated too large": RolloutCase("Deployment", 1, 2, (5, 6), RECREATE, (1, 0), True),
    "no quota to surge": RolloutCase("Deployment", 1, 2, (2, 2), {}, (0, 2), True, quota=5),
    "quota freed first": RolloutCase(
        "Deployment", 1, 2, (2, 2), surge(1, 1), (2, 0), False, quota=4
    ),
    "ordinals": RolloutCase("StatefulSet", 1, 3, (2, 3), {}, (3, 0), False),
    "ordinals until full": RolloutCase("StatefulSet", 1, 3, (2, 5), {}, (1, 1), True),
    "a partition": RolloutCase("StatefulSet", 1, 3, (2, 5), partition(2), (1, 2), False),
    "daemons": RolloutCase("DaemonSet", 3, 3, (6, 7), {}, (3, 0), False),
    "daemons too large": RolloutCase(
        "DaemonSet", 3, 3, (6, 11), surge(0, 2, "updateStrategy"), (0, 1), True
    ),
    "daemons surge": RolloutCase(
        "DaemonSet", 3, 3, (4, 5), surge(1, 0, "updateStrategy"), (3, 0), False
    ),
    "daemons cannot surge": RolloutCase(
        "DaemonSet", 3, 3, (6, 6), surge(1, 0, "updateStrategy"), (0, 3), True
    ),
}
