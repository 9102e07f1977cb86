"""Every rule names what is at fault on a node."""

import pytest

from corefit.objects.node import HOSTNAME, ZONE
from tests.engine import storage
from tests.engine.churn import Churn
from tests.engine.making import REQUIRED, apart, engine_of, near, node, pod, read, spread, term
from tests.engine.storage import DRIVER, Site, claim, storage_class, volume

WEB = {"app": "web"}
PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}
TAINTED = node("b", zone="z2", taints=[{"key": "gpu", "effect": "NoSchedule"}])
BIG = {"key": "size", "operator": "In", "values": ["l", "xl"]}
RESIZING = read(
    "Pod",
    "old",
    spec={"nodeName": "a", "containers": [{"name": "c", "resources": {"requests": {"cpu": 1}}}]},
    status={"containerStatuses": [{"name": "c", "resources": {"requests": {"cpu": 9}}}]},
)
SETUP = [{"name": "setup", "resources": {"requests": {"cpu": 9}}}]


@pytest.mark.parametrize(
    ("objects", "asking", "detail", "at_fault"),
    [
        (
            [pod("old", "a", container=PORT)],
            pod("p", container=PORT),
            "host port 8080/TCP is held by default/old",
            "Pod default/old",
        ),
        (
            [RESIZING],
            pod("p", cpu=8),
            "default/old holds 9 until its resize is done",
            "Pod default/old",
        ),
        (
            [pod("old", "a", initContainers=SETUP)],
            pod("p", cpu=8),
            "holds 9 for its init container setup",
            "Pod default/old",
        ),
        (
            [pod("old", "a", cpu=9, metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"})],
            pod("p", cpu=8),
            "holds 9 until it has terminated",
            "Pod default/old",
        ),
        (
            [],
            pod("p", nodeSelector={ZONE: "z9"}),
            f"needs {ZONE}=z9, but the node has {ZONE}=z1",
            "",
        ),
        (
            [],
            pod(
                "p",
                affinity={
                    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [BIG]}]}}
                },
            ),
            "needs size in (l, xl), but the node has no label size",
            "",
        ),
        (
            [TAINTED, pod("old", "a", labels=WEB)],
            pod("p", labels=WEB, topologySpreadConstraints=[spread("web")]),
            f"{ZONE}=z2 has 0, with maxSkew 1; that domain is tainted",
            "Node b",
        ),
        (
            [pod("old", "a", labels=WEB)],
            pod("p", labels=WEB, topologySpreadConstraints=[spread("web", minDomains=3)]),
            "minDomains is 3",
            "",
        ),
        ([], pod("p", overhead={"cpu": 16}), "need is raised by its runtime's overhead", ""),
        ([], pod("p", topologySpreadConstraints=[spread("web", "rack")]), "no label rack", ""),
        (
            [node("b", zone="z1"), pod("old", "b", labels=WEB)],
            pod("p", affinity=apart(term("web", ZONE))),
            f"{ZONE}=z1 runs default/old, and this pod's anti-affinity is against app=web",
            "Pod default/old",
        ),
        (
            [pod("old", "a", affinity=apart(term("web"))), pod("innocent", "a")],
            pod("p", labels=WEB),
            "runs default/old, whose anti-affinity is against app=web",
            "Pod default/old",
        ),
        (
            [pod("other/old", "a", labels=WEB)],
            pod("p", affinity=near(term("web"))),
            "no node runs a pod with app=web in namespace default",
            "",
        ),
        (
            [node("b"), pod("old", "b", labels=WEB)],
            pod("p", affinity=near(term("web"))),
            f"{HOSTNAME}=a runs no pod with app=web",
            "Pod default/old",
        ),
    ],
)
def test_the_cause_on_a_node_is_named(objects, asking, detail, at_fault):
    (reason,) = engine_of(node("a", zone="z1"), *objects).explain(asking).miss("a").reasons
    assert detail in reason.detail
    assert ", ".join(reason.objects) == at_fault


ONLY_B = [{"matchLabelExpressions": [{"key": HOSTNAME, "values": ["b"]}]}]
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}


@pytest.mark.parametrize(
    ("objects", "volumes", "detail"),
    [
        (
            [volume("pv", "b"), claim("data", bound_to="pv")],
            ["data"],
            f"volume pv of claim default/data needs {HOSTNAME}=b, but the node has {HOSTNAME}=a",
        ),
        (
            [
                storage.node("a", {ZONE: "z1"}),
                volume("pv", labels={ZONE: "z2"}),
                claim("data", bound_to="pv"),
            ],
            ["data"],
            f"volume pv of claim default/data is in z2, but the node's {ZONE} is z1",
        ),
        ([storage_class(), claim("data")], ["data"], "needs a free volume of 10Gi, ReadWriteOnce"),
        (
            [storage_class(), volume("pv", "a"), claim("x"), claim("y")],
            ["x", "y"],
            "too few volumes for all of default/x, default/y",
        ),
        (
            [storage_class(provisioner=DRIVER, allowedTopologies=ONLY_B), claim("data")],
            ["data"],
            f"class local of claim default/data allows only {HOSTNAME}=b",
        ),
        (
            [storage_class(provisioner=DRIVER), storage.csi_driver(), claim("data")],
            ["data"],
            "no CSIStorageCapacity of class local",
        ),
        ([storage_class(provisioner=DRIVER), claim("data", node="b")], ["data"], "being made on b"),
        (
            [
                *storage.disk("x"),
                *storage.disk("y"),
                storage.csi_node("a", 1),
                storage.pod("old", "x", on="a"),
            ],
            ["y"],
            f"{DRIVER}: needs 1 more, and has 1 of 1",
        ),
        ([storage.pod("old", EBS, on="a")], [EBS], "disk ebs vol-1 is in use by default/old"),
        (
            [
                volume("pv"),
                claim("x", bound_to="pv", accessModes=["ReadWriteOncePod"]),
                storage.pod("old", "x", on="b"),
            ],
            ["x"],
            "claim default/x is in use by default/old",
        ),
    ],
)
def test_the_volume_at_fault_is_named(objects, volumes, detail):
    (reason,) = (
        Site(*objects).engine.explain(storage.read(storage.pod("p", *volumes))).miss("a").reasons
    )
    assert detail in reason.detail
    assert reason.objects


def test_a_claim_that_holds_a_pod_back_is_named():
    veto = Site(claim("data")).engine.explain(storage.read(storage.pod("p", "data"))).decision.veto
    assert veto.detail == "claim default/data names class local, which does not exist"


def test_no_reason_is_left_without_its_cause():
    rules = set()
    for seed in range(12):
        churn = Churn(seed)
        for _ in range(40):
            churn.step()
            explanation = churn.cached.explain(churn.choice(churn.sorts))
            miss = explanation.nearest_miss()
            for reason in [each for each, _ in explanation.causes()] + (
                miss.reasons if miss else []
            ):
                assert reason.detail or "nominated" in reason.text, reason
                rules.add(reason.rule)
    assert len(rules) >= 7
