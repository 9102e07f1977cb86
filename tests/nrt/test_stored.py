import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from corefit import documents
from corefit.allocator.offer import Block, Grant, Room, Tally
from corefit.allocator.settings import Settings
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.nrt.read import is_ours, ledger_of, machine_of
from corefit.nrt.write import document
from tests.nrt.samples import GIB, MACHINE, encoded, exporter, ledger, ours, pod, with_attributes

A, B, FRACTION = pod("a", 2), pod("b", 4, init=[6]), pod("fraction", "500m")


@pytest.mark.parametrize("dialect", ["corefit", "topology-aware"])
@pytest.mark.parametrize("policy", ["kubelet", "cachefit"])
def test_a_ledger_comes_back_whole(policy, dialect):
    before = ledger(A, B, FRACTION, policy=policy, assumptions=("of the settings",))
    before = replace(before, assumptions=(*before.assumptions, "a prediction missed"))
    text = encoded(document("worker", before, [A, B, FRACTION], dialect))
    assert ledger_of(text, [A, B, FRACTION]) == ledger_of(text, None) == before
    assert machine_of(text) == MACHINE
    assert is_ours(text)
    assert before.policy.names_cpus


def test_only_pods_that_are_both_reported_and_bound_hold_anything():
    text, new = encoded(ours(A, B, FRACTION)), pod("new", 2)
    for successor in [], [B.replace(uid="other")], [B.replace(phase="Succeeded")]:
        assert ledger_of(text, [A, FRACTION, new, *successor]) == ledger(A, FRACTION)


def test_a_pod_that_was_given_nothing_is_still_included():
    text = encoded(document("worker", ledger(), [A]))
    assert ledger_of(text, [A]).held == {A.key: ()}


def test_an_incomplete_list_frees_only_what_it_contradicts():
    text = encoded(ours(A, B))
    assert ledger_of(text, [B.replace(uid="other")], complete=False) == ledger(A)
    assert ledger_of(text, [B.replace(uid="")], complete=False) == ledger(A, B)


def test_holders_known_only_by_uid_get_their_names():
    named = ledger(A)
    text = encoded(document("worker", replace(named, held={A.uid: named.held[A.key]})))
    assert ledger_of(text, [A]) == named


def test_like_nodes_share_a_policy_though_their_memory_differs_a_little():
    def report(memory, *pods):
        nodes = tuple(node._replace(memory=memory) for node in MACHINE.numa)
        return encoded(ours(*pods, machine=replace(MACHINE, numa=nodes)))

    one, other = report(64 * GIB - 4096, A), report(64 * GIB - 8192, B)
    assert ledger_of(one, [A]).policy is ledger_of(other, [B]).policy
    assert machine_of(one).numa[0].memory == 64 * GIB - 4096


def test_another_kubelet_version_is_an_assumption():
    assert ledger_of(encoded(ours()), (), "v1.34.1").assumptions == ()
    assert "1.36" in ledger_of(encoded(ours()), (), "v1.36.0").assumptions[0]


def test_an_unknown_setting_is_an_assumption():
    item = with_attributes(ours(), {"corefit.dev/settings": '{"reserved_cpus":"0","novel":1}'})
    assert "novel" in ledger_of(encoded(item)).assumptions[0]


def test_a_newer_version_is_read_by_its_zones():
    item = ours(A, topology_policy="single-numa-node")
    text = encoded(with_attributes(item, {"corefit.dev/version": "2", "corefit.dev/ledger": "?"}))
    found = ledger_of(text, [A])
    assert "newer format" in found.assumptions[0]
    assert [(node.cpus & found.free).bit_count() for node in found.policy.machine.numa] == [5, 8]
    assert found.holders[A.key].bit_count() == 2
    assert found.offer(pod("wide", 9).spec.demand).reason == "TopologyAffinityError"
    assert is_ours(text)
    assert not is_ours(encoded(exporter()))


def holding(**grant):
    return json.dumps({"shared": "0", "pods": {"a/b": {"containers": [{"name": "c", **grant}]}}})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("machine", None, "but no corefit.dev/machine"),
        ("machine", "{", "corefit.dev/machine: "),
        ("memory", '{"0": -1}', "corefit.dev/memory: "),
        ("settings", '{"reserved_cpus": "99"}', "corefit.dev/settings: reservedSystemCPUs"),
        ("settings", '{"policy": "other"}', "corefit.dev/settings: "),
        ("ledger", '{"shared": "0-99"}', "has no CPU 16"),
        ("ledger", holding(memory=[["memory", [7], [1]]]), "has no NUMA node 7"),
        ("ledger", holding(memory=[["memory", [0], []]]), "one amount for each"),
        ("ledger", "gibberish", "neither JSON nor zlib"),
        pytest.param(
            "ledger", base64.b64encode(zlib.compress(bytes(17 << 20))).decode(), "limit", id="huge"
        ),
    ],
)
def test_damage_is_named(name, value, message):
    with pytest.raises(InputError, match=message):
        ledger_of(encoded(with_attributes(ours(), {f"corefit.dev/{name}": value})))


@pytest.mark.parametrize("index", [0, 1], ids=["plain", "deflated"])
def test_version_1_opens_for_ever(index):
    """Never edit the sample: nodes that run an older agent go on publishing its like."""
    text = bytes(documents.split(Path(__file__).with_name("version-1.yaml").read_bytes())[index])
    db = pod("db", 2, uid="0b6f1c9e-7a52-4d0e-9c1b-3f8e5a2d7c44")
    found, cpus = ledger_of(text, [db], complete=False), cpuset.parse
    machine = found.policy.machine
    assert machine.cores == tuple(map(cpus, ["0,4", "1,5", "2,6", "3,7"]))
    assert machine.l3 == ((0, cpus("0-1,4-5")), (8, cpus("2-3,6-7")))
    assert machine.numa[1] == (1, cpus("2-3,6-7"), 4 * GIB, ((2 << 20, 16),), (20, 10))
    assert found.policy.settings == Settings(
        cpu_options=frozenset({"full-pcpus-only"}),
        reserved_cpus=cpus("0,4"),
        topology_policy="restricted",
        topology_scope="pod",
        static_memory=True,
        reserved_memory=((0, "memory", 100 << 20),),
    )
    block = Block("memory", (0, 1), (GIB, GIB))
    assert found.held == {
        "default/db": (Grant("setup", "init", cpus("1,5")), Grant("db", "app", 34, (block,))),
        "web/front": (),
    }
    tally = Tally(frozenset({((1, "memory"), 2 * GIB)}), frozenset({(0, (0, 1)), (1, (0, 1))}))
    assert found.room == Room(cpus("0,2-4,6-7"), (block,), tally)
    assert found.assumptions == ("a prediction missed",)
