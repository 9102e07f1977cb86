"""Resource claims, through the commands that stand on the engine."""

import json
from pathlib import Path

from click.testing import CliRunner

from corefit.cli import main
from corefit.kube.resources import BY_KIND
from corefit.planner.snapshot.trim import trimmed
from lab import dra
from tests.engine.dra import asking, engine_with, outcome
from tests.scheduler.objects import group, member, node, pod

EXAMPLE = Path(__file__).parents[2] / "examples/claims.yaml"
MACHINE = "package:2 numa:1 l3:2 core:4 pu:2"
TEMPLATE = dra.template("default/gpu", dra.exact())


def answer(command, *more):
    words = [command, "-f", str(EXAMPLE), "--machine", MACHINE, "-o", "json", *more]
    return json.loads(CliRunner().invoke(main, words).stdout)


def test_capacity_counts_devices_and_gives_new_nodes_those_of_their_pool():
    found = answer("capacity")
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


def test_pods_far_from_their_claimed_devices_are_counted():
    assert answer("plan", "--scheduler", "stock")["summary"]["farFromDevices"] == 2
    assert answer("plan", "--policy", "cachefit")["summary"]["farFromDevices"] == 0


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
