import random
import string
from dataclasses import replace

import pytest
import yaml

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Block, Grant, Offer
from corefit.hardware import synthetic
from corefit.nrt.fingerprint import fingerprint
from corefit.nrt.read import ledger_of, machine_of
from corefit.nrt.write import document
from tests.nrt.samples import GIB, MACHINE, encoded, ledger, ours, pod

BOUND = {"static_memory": True, "reserved_memory": ((0, "memory", GIB),), "eviction_bytes": GIB}


def named(items, field=None):
    return {each["name"]: each[field] if field else each for each in items}


def with_memory(machine):
    count = len(machine.numa)
    nodes = (
        node._replace(
            memory=64 * GIB,
            hugepages=((2 << 20, 512), (GIB, 3)),
            distances=tuple(10 if other == node.id else 21 for other in range(count)),
        )
        for node in machine.numa
    )
    return replace(machine, numa=tuple(nodes))


def test_a_numa_zone_has_what_schedulers_read():
    db = pod("db", 2)
    written = ours(db, machine=with_memory(MACHINE), topology_policy="single-numa-node", **BOUND)
    zone = named(written["zones"])["node-0"]
    assert (zone["type"], zone["parent"]) == ("Node", "socket-0")
    assert named(zone["costs"], "value") == {"node-0": 10, "node-1": 21}
    assert named(zone["attributes"], "value") == {
        "memory set": "0",
        "shared cpuset": "2-3,8,10-11",
        "reserved cpuset": "0",
    }
    amounts = {name: [*map(int, [*r.values()][1:])] for name, r in named(zone["resources"]).items()}
    assert amounts == {
        "cpu": [8, 7, 5],
        "memory": [60 * GIB, 59 * GIB, 58 * GIB],
        "hugepages-2Mi": [GIB] * 3,
        "hugepages-1Gi": [3 * GIB] * 3,
    }
    attributes = named(written["attributes"], "value")
    assert attributes["topologyManagerPolicy"] == "single-numa-node"
    assert attributes["topologyManagerScope"] == "container"
    assert attributes["nodeTopologyPodsFingerprint"] == fingerprint([db])


def test_zones_form_a_tree():
    assert {zone["name"]: zone.get("parent") for zone in ours()["zones"]} == {
        "root": None,
        **dict.fromkeys(["socket-0", "socket-1"], "root"),
        **dict.fromkeys(["node-0", "l3-0", "l3-1"], "socket-0"),
        **dict.fromkeys(["node-1", "l3-2", "l3-3"], "socket-1"),
    }


def test_a_topology_policy_with_nothing_to_align_is_not_published():
    written = ours(cpu_policy="none", topology_policy="single-numa-node")
    assert named(written["attributes"], "value")["topologyManagerPolicy"] == "none"


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("package:1 numa:1 l3:1 core:4", ["socket #0"]),
        ("package:1 numa:2 l3:1 core:2", ["NUMA node #0", "NUMA node #1", "socket #0"]),
        (
            "package:1 numa:1 l3:2 core:2",
            [*(f"socket #0/L3 cache #{n}" for n in "01"), "socket #0"],
        ),
        ("package:2 numa:1 l3:1 core:2", ["socket #0", "socket #1", "root"]),
    ],
)
def test_the_topology_aware_tree_drops_levels_of_one(line, names):
    written = document("worker", ledger(machine=synthetic.parse(line)), dialect="topology-aware")
    assert [zone["name"] for zone in written["zones"]] == names


def test_the_topology_aware_tree_matches_one_that_nri_plugins_wrote(shared):
    def outline(item):
        return [
            (z["name"], z["type"], z.get("parent"), z["attributes"], named(z["resources"], amount))
            for z in item["zones"]
            for amount in ("capacity", "allocatable")
        ]

    sample = yaml.safe_load((shared / "objects/nrt-topology-aware-88cpu.yaml").read_text())
    written = document("n", ledger(machine=machine_of(encoded(sample))), dialect="topology-aware")
    assert outline(written) == outline(sample)
    assert written["attributes"][:1] == sample["attributes"]


def test_equal_ledgers_give_equal_text():
    a, b = pod("a", 2), pod("b", 2)
    one = ledger(a, b)
    other = replace(one, held=dict(reversed(one.held.items())))
    assert encoded(document("n", one, [a, b])) == encoded(document("n", other, [b, a]))


@pytest.mark.parametrize("dialect", ["corefit", "topology-aware"])
@pytest.mark.parametrize("levels", ["numa:1 l3:12", "numa:4 l3:3", "numa:12 l3:1"])
def test_384_cpus_and_250_pods_take_under_64_kib(levels, dialect):
    """Names are 63 random letters, and every pod has three containers with memory bound."""
    machine, rng = with_memory(synthetic.parse(f"package:2 {levels} core:8 pu:2")), random.Random(1)
    full, pods = Ledger.empty(ledger(machine=machine, **BOUND).policy), []
    for n in range(250):
        pods.append(pod("".join(rng.choices(string.ascii_lowercase, k=63)), 1))
        nodes = (n % len(machine.numa),)
        grants = tuple(
            Grant(name, "app", cpus, (Block("memory", nodes, (rng.randrange(1, 64) << 20,)),))
            for name, cpus in (("server", 2 << n), ("proxy", 0), ("log-shipper", 0))
        )
        full = full.commit(pods[-1].key, Offer(full.room, grants))
    text = encoded(document("worker", full, pods, dialect))
    assert len(text) < 64 << 10
    assert ledger_of(text, pods) == full
