import json

import pytest

from corefit.allocator import checkpoints
from corefit.hardware import synthetic
from tests.planner.questions import MACHINE, STATIC, node, pod

BOUND = STATIC | {"memoryManagerPolicy": "Static"}
BOUND["reservedMemory"] = [{"numaNode": 0, "limits": {"memory": "100Mi"}}]


def stating(cpus, allocatable):
    made = node("a", allocatable)
    made["status"]["capacity"] = {"cpu": cpus}
    return made


@pytest.mark.parametrize(
    ("given", "doubt"),
    [
        (stating(16, 15), ""),
        (node("a", 4), ""),
        (stating(32, 15), "has 32 CPUs"),
        (
            stating(16, 12),
            "cpu: 12 allocatable, but the machine and configuration given for it leave 15",
        ),
        (node("a", 30), "cpu: 30 allocatable"),
    ],
)
def test_a_node_that_contradicts_its_machine_or_settings_is_named(ask, given, doubt):
    answer = ask("plan", [given, pod("db", 2)])
    assert answer["certainty"] == ("estimated" if doubt else "exact")
    assert doubt in " ".join(answer["assumptions"])


def test_with_no_configuration_the_node_shows_the_reservation(ask):
    answer = ask("plan", [stating(16, 13), pod("db", 1)], "--machine", MACHINE, machine=None)
    assert answer["results"][0]["cpus"] == {"main": "3"}


@pytest.mark.parametrize("command", ["pin", "plan"])
@pytest.mark.parametrize(("wanted", "fits"), [("8Gi", True), ("9Gi", False)])
def test_a_nodes_huge_pages_are_shared_among_its_numa_nodes(ask, command, wanted, fits):
    objects = [
        node("a", more={"hugepages-1Gi": "16Gi"}),
        pod("p", 2, more={"hugepages-1Gi": wanted}),
    ]
    config = BOUND | {"topologyManagerPolicy": "single-numa-node"}
    (result,) = ask(command, objects, config=config)["results"]
    assert (bool(result["cpus"]), result["certainty"]) == (fits, "estimated")


def test_a_checkpoint_shows_the_memory_that_the_machines_source_lacks():
    def table(total):
        return dict.fromkeys(("systemReserved", "allocatable", "reserved", "free"), 0) | {
            "total": total
        }

    tables = {"memory": table(9 << 30), "hugepages-2Mi": table(8 << 20)}
    cell = {"numberOfAssignments": 0, "memoryMap": tables, "cells": [0]}
    state = {"policyName": "Static", "machineState": {"0": cell}, "checksum": 0}
    files = {checkpoints.MEMORY_FILE: json.dumps(state).encode()}
    (numa,) = checkpoints.with_sizes(synthetic.parse("numa:1 core:2"), files).numa
    assert (numa.memory, numa.hugepages) == (9 << 30, ((2 << 20, 4),))


def test_a_pool_that_selects_nothing_is_named(ask, tmp_path):
    pools = [{"name": "fast", "selector": {"matchLabels": {"pool": "fats"}}, "machine": MACHINE}]
    (path := tmp_path / "pools.json").write_text(json.dumps(pools))
    result = ask.run("plan", [node("a", labels={"pool": "fast"}), pod("p", 1)], "--pools", path)
    assert "pool fast selects no node: none has pool=fats" in result.stderr


def test_a_pod_that_lacks_memory_that_was_only_assumed_is_an_estimate(ask):
    small, large = ask("plan", [pod("a", 1), pod("b", 1, "99Gi")], "--nodes", 1)["results"]
    assert (small["certainty"], large["certainty"]) == ("exact", "estimated")


def test_pods_that_name_a_node_too_small_for_them_are_named(ask):
    stored = pod("p", 800, metadata={"uid": "1"}, nodeName="a")
    result = ask.run("plan", [node("a"), stored])
    assert "more than is allocatable on a (cpu)" in result.stderr
