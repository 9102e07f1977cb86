"""Resource claims, through the commands that stand on the engine."""

import json
from pathlib import Path

import pytest

from corefit.kube.resources import BY_KIND
from corefit.planner.snapshot.trim import trimmed
from lab import dra
from tests.engine.dra import OWN, allocated, asking, engine_with, outcome
from tests.scheduler.objects import group, member, node, pod

EXAMPLE = Path(__file__).parents[2] / "examples/claims.yaml"
MACHINE = "package:2 numa:1 l3:2 core:4 pu:2"
TEMPLATE = dra.template("default/gpu", dra.exact())


def answer(corefit, *words):
    return json.loads(corefit(*words, "-f", EXAMPLE, "--machine", MACHINE, "-o", "json").stdout)


def test_capacity_counts_devices_and_gives_new_nodes_those_of_their_pool(corefit):
    found = answer(corefit, "capacity")
    assert [each["fits"] for each in found["results"]] == [2]
    assert [each["add"] for each in found["pools"]] == [1]


def capacity_of_two_nodes(corefit, *items, more=()):
    """Each has two GPUs."""
    nodes = [each for n in "ab" for each in (node(n), dra.resource_slice(n, dra.gpus(2)))]
    given = json.dumps([*nodes, dra.device_class(), TEMPLATE, *items])
    return json.loads(corefit("capacity", "-f", "-", "-o", "json", *more, stdin=given).stdout)


def test_capacity_counts_further_gangs_whose_claims_come_from_templates(corefit):
    members = [member(name, "g", "10m", resourceClaims=dra.uses(TEMPLATE)) for name in "xy"]
    found = capacity_of_two_nodes(corefit, group("g", 2) | {"kind": "PodGroup"}, *members)
    assert [(each["fits"], each["limitedBy"]) for each in found["results"]] == [
        (4, "cannot allocate all claims")
    ]


def test_more_nodes_help_a_pod_that_a_loss_leaves_without_a_device(corefit):
    owned = {"ownerReferences": [{"kind": "ReplicaSet", "name": "r", "controller": True}]}
    pods = [pod(name, "10m", metadata=owned, resourceClaims=dra.uses(TEMPLATE)) for name in "wxyz"]
    found = capacity_of_two_nodes(corefit, *pods, more=("--survive", "node"))
    why = [each for loss in found["survive"] for each in loss["why"]]
    assert [(each["cause"], each["moreNodesHelp"]) for each in why] == [("room", True)] * 4


def test_pods_far_from_their_claimed_devices_are_counted(corefit):
    assert answer(corefit, "plan", "--scheduler", "stock")["summary"]["farFromDevices"] == 2
    assert answer(corefit, "plan", "--policy", "cachefit")["summary"]["farFromDevices"] == 0


def test_a_snapshot_keeps_what_cannot_be_judged_and_drops_drivers_parameters():
    def saved(manifest):
        return trimmed(BY_KIND[manifest["kind"]], json.dumps(manifest).encode())

    config = [{"opaque": {"driver": dra.DRIVER, "parameters": {"password": "secret"}}}]
    odd = dra.device("odd", bindingConditions=["up"])
    given = [
        dra.device_class(config=config),
        dra.claim("default/c", dra.exact(), config=config),
        dra.template("default/t", dra.exact(), config=config),
        dra.resource_slice("a", [*dra.gpus(1), odd]),
    ]
    assert not any(b"secret" in saved(each) for each in given)
    engine = engine_with(*(json.loads(saved(each)) for each in given))
    assert outcome(engine, asking(engine, dra.exact())) == "a gpu-0"
    assert "bindingConditions" in outcome(engine, asking(engine, dra.exact(), name="q"))


@pytest.mark.cluster
def test_a_cluster_and_its_snapshot_give_the_same_devices(corefit, cluster, tmp_path):
    """One pod runs, one has its claim from the controller, and two have only the template."""
    for each in node("a"), dra.device_class(), dra.resource_slice("a", dra.gpus(3)), TEMPLATE:
        cluster.create(each)
    for name, where in ("runs", "a"), ("w", ""), ("x", ""), ("y", ""):
        made = cluster.create(pod(name, "10m", resourceClaims=dra.uses(TEMPLATE), nodeName=where))
        if name in ("runs", "w"):
            claim = dra.claim(f"default/{name}-gpu", dra.exact(1, f"{OWN}.index != 0"))
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}
            claim["metadata"]["ownerReferences"] = [owner | {"uid": made["metadata"]["uid"]}]
            cluster.create(claim)
            named = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]}
            cluster.patch("Pod", name, {"status": named}, subresource="status")
    cluster.patch("ResourceClaim", "runs-gpu", allocated({}, "a", "gpu-1"), subresource="status")
    corefit("snapshot", tmp_path / "saved", "--kubeconfig", cluster.kubeconfig)
    for source in ("--kubeconfig", cluster.kubeconfig), ("-f", tmp_path / "saved/cluster.json"):
        result = corefit("plan", "-o", "json", *source)
        given = {
            each["pod"]: [device["device"] for device in each.get("claims", {}).get("gpu", ())]
            for each in json.loads(result.stdout)["results"]
        }
        assert given == {"default/w": ["gpu-2"], "default/x": ["gpu-0"], "default/y": []}
        assert "count as free" not in result.stderr
