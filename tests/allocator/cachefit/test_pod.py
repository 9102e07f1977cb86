"""Pods of several containers."""

import random
from itertools import permutations

import pytest

from corefit.allocator.offer import Offer, Refusal
from corefit.hardware import cpuset
from tests.allocator.cachefit.machines import (
    WHOLE_CORES,
    ledger,
    lists,
    machine,
    pod,
    random_machine,
    regular,
    runs,
)


def held(offer):
    return cpuset.union(grant.cpus for grant in offer.grants)


def test_init_containers_strand_no_cpus():
    node = ledger(regular(1, 1, 8, threads=2), reserved_cpus=1)
    for name in "abc":
        node = node.commit(name, node.offer(pod(("init", 1), 2)))
    assert isinstance(node.offer(pod(1)), Offer)


@pytest.mark.parametrize("require", [None, "l3"])
def test_a_sidecar_and_an_app_divide_the_cpus_of_an_init_container(require):
    node = ledger(regular(2, 2, 8, threads=2), busy="0-3,8-11")  # holes of 4 tempt them apart
    offer = node.offer(pod(("init", 8), ("sidecar", 4), 4, require=require))
    init, sidecar, app = (grant.cpus for grant in offer.grants)
    assert not sidecar & app
    assert init == sidecar | app == cpuset.parse("16-23")


def test_a_large_init_container_has_its_cpus_to_itself_until_it_ends():
    empty = ledger(regular(1, 2, 8, threads=2), reserved_cpus=0b11)
    offer = empty.offer(pod(("init", 8), 2, 2))
    node, init = empty.commit("a", offer), offer.grants[0].cpus
    assert init == held(offer) == cpuset.parse("8-15")
    assert not init & node.room.shared
    assert (empty.free & ~node.finish_init("a", "c0").free).bit_count() == 4


def test_an_init_container_keeps_off_a_sidecar_that_is_running():
    offer = ledger(regular(1, 1, 16)).offer(pod(("sidecar", 4), ("init", 6), 2))
    sidecar, init, app = (grant.cpus for grant in offer.grants)
    assert (init & sidecar, init & app, held(offer).bit_count()) == (0, app, 10)


def test_an_init_container_takes_more_when_its_pods_cpus_are_too_scattered_for_it():
    node = ledger(regular(1, 3, 6))
    offer = node.offer(pod(("init", 6), 4, 4, require="l3"))
    assert [node.policy.machine.span(grant.cpus).l3 for grant in offer.grants] == [1, 1, 1]
    assert held(offer).bit_count() == 10


def test_an_init_container_finds_a_whole_core_of_its_own_size():
    node = ledger(machine(runs(2, 2, 1, 1)), cpu_options=WHOLE_CORES, busy="5")
    assert lists(node.offer(pod(("init", 1), 2))) == ["4", "0-1"]


@pytest.mark.parametrize("require", [None, "l3"])
def test_another_order_fits_what_largest_first_would_split(require):
    node = ledger(machine(runs(*[1] * 14), l3=runs(6, 7, 1)), reserved_cpus=1 << 13)
    offer = node.offer(pod(4, 3, 3, 3, require=require))
    assert [node.policy.machine.span(grant.cpus).l3 for grant in offer.grants] == [1, 1, 1, 1]


def test_no_order_of_placing_the_containers_one_by_one_does_better():
    def total_span(node, offer):
        spans = [node.policy.machine.span(grant.cpus) for grant in offer.grants]
        return [sum(level) for level in zip(*spans, strict=True)]

    rng, compared = random.Random(1), 0
    for _ in range(300):
        empty = ledger(random_machine(rng, most=24))
        sizes = [rng.randint(1, 5) for _ in range(rng.randint(2, 4))]
        require = rng.choice([None, "l3", "numa"])
        together = empty.offer(pod(*sizes, require=require))
        for order in set(permutations(sizes)):
            node, grants = empty, ()
            for name, size in enumerate(order):
                if isinstance(offer := node.offer(pod(size, require=require)), Refusal):
                    break
                node, grants = node.commit(str(name), offer), grants + offer.grants
            else:
                assert total_span(empty, together) <= total_span(empty, Offer(empty.room, grants))
                compared += 1
    assert compared > 300


@pytest.mark.parametrize("policy", ["best-effort", "restricted", "single-numa-node"])
def test_pod_scope_keeps_the_containers_on_one_node(policy):
    node = ledger(regular(2, 1, 8), busy="0-3", topology_policy=policy, topology_scope="pod")
    assert lists(node.offer(pod(4, 2))) == ["8-11", "12-13"]


@pytest.mark.parametrize(
    ("policy", "scope", "sizes", "fits"),
    [
        ("single-numa-node", "container", (4, 4), True),
        ("single-numa-node", "pod", (4, 4), False),
        ("single-numa-node", "pod", (("init", 5), 4), True),
        ("restricted", "pod", (4, 4), False),
        ("restricted", "pod", (5, 5), True),
        ("restricted", "pod", (4, 4, 4), False),
        ("best-effort", "pod", (4, 4, 4), True),
        ("none", "pod", (4, 4), True),
    ],
)
def test_scope_decides_what_the_topology_policy_judges(policy, scope, sizes, fits):
    five_each = "0-2,8-10,16-18"
    node = ledger(regular(3, 1, 8), five_each, topology_policy=policy, topology_scope=scope)
    assert isinstance(node.offer(pod(*sizes)), Offer if fits else Refusal)
