"""Offers for one container, against every choice of CPUs that there is."""

import random
from itertools import combinations

import pytest

from corefit.allocator.cachefit.search import cheapest
from corefit.allocator.cachefit.sweep import sweep
from corefit.allocator.cachefit.tree import CacheTree
from corefit.allocator.offer import Offer, Refusal
from corefit.hardware import cpuset
from tests.allocator.cachefit.machines import (
    WHOLE_CORES,
    ledger,
    lists,
    pod,
    random_machine,
    regular,
)


def aims(machine, free, cpus):
    split = sum(core & cpus not in (0, core) for core in machine.cores)
    left = sum((cache & free & ~cpus).bit_count() for cache in machine.levels[2] if cache & cpus)
    return *machine.span(cpus), split, (cpus & machine.slow).bit_count(), left


def allowed(node, count, require):
    """Every choice that breaks no rule."""
    machine, settings = node.policy.machine, node.policy.settings
    groups = {
        None: [machine.online],
        "numa": machine.levels[0],
        "socket": machine.levels[1],
        "l3": [cache.cpus for cache in machine.l3],
    }[require]
    sizes = sorted((cpus.bit_count() for cpus in machine.levels[0]), reverse=True)
    fewest = next((n for n in range(len(sizes)) if sum(sizes[:n]) >= count), len(sizes))
    limit = {"single-numa-node": 1, "restricted": fewest}.get(settings.topology_policy, len(sizes))
    for cpus in map(cpuset.of, combinations(cpuset.members(node.free), count)):
        whole = all(core & cpus in (0, core) for core in machine.cores)
        if (
            cpus != node.room.shared
            and (whole or "full-pcpus-only" not in settings.cpu_options)
            and any(cpus & group == cpus for group in groups)
            and machine.span(cpus).numa <= limit
        ):
            yield cpus


def cases(seed, nested):
    rng = random.Random(seed)
    for _ in range(150):
        machine = random_machine(rng, nested=nested)
        units = rng.choice([machine.cores, [1 << cpu for cpu in cpuset.members(machine.online)]])
        busy = cpuset.union(rng.sample(units, rng.randint(0, len(units) // 2)))
        node = ledger(
            machine,
            cpuset.show(busy),
            cpu_options=rng.choice([frozenset(), frozenset(), WHOLE_CORES]),
            topology_policy=rng.choice(["none"] * 4 + ["restricted", "single-numa-node"]),
        )
        require = rng.choice([None] * 6 + ["l3", "numa", "socket"])
        for count in range(1, node.free.bit_count() + 2):
            yield node, node.offer(pod(count, require=require)), [*allowed(node, count, require)]


@pytest.mark.parametrize("seed", range(6))
def test_no_choice_is_better_than_the_offer(seed):
    for node, offer, choices in cases(seed, nested=True):
        assert isinstance(offer, Offer if choices else Refusal)
        if choices:
            machine, cpus = node.policy.machine, offer.grants[0].cpus
            assert cpus in choices
            best = min(aims(machine, node.free, choice) for choice in choices)
            assert aims(machine, node.free, cpus) == best
            assert not offer.assumptions


@pytest.mark.parametrize("seed", range(2))
def test_where_groups_overlap_an_offer_is_sound_and_either_best_or_labelled(seed):
    labelled = 0
    for node, offer, choices in cases(seed, nested=False):
        if isinstance(offer, Refusal):
            assert not choices or "overlap" in offer.advice
            continue
        machine, cpus = node.policy.machine, offer.grants[0].cpus
        assert cpus in choices
        best = min(aims(machine, node.free, choice) for choice in choices)
        assert offer.assumptions or aims(machine, node.free, cpus) == best
        labelled += bool(offer.assumptions)
    assert labelled


def test_the_short_cuts_agree_with_the_full_sweep_on_machines_too_large_for_brute_force():
    rng = random.Random(1)
    for _ in range(60):
        wide = regular(rng.randint(1, 4), rng.randint(1, 12), 6, threads=rng.randint(1, 3))
        tree = CacheTree(large := rng.choice([wide, random_machine(rng, most=60)]))
        for _ in range(20):
            busy = rng.sample(large.cores, len(large.cores) // 4)
            numbers = cpuset.members(large.online)
            busy.append(cpuset.of(rng.sample(numbers, len(numbers) // rng.choice([3, 9, 999]))))
            free = large.online & ~cpuset.union(busy)
            count, whole = rng.randint(1, min(30, 1 + free.bit_count())), tree.whole_cores(free)
            quick = cheapest(tree, free, count, free, False)
            full = sweep(tree, free, whole, count, free, False, least_only=False)
            assert bool(quick) == bool(full)
            if quick:
                assert aims(large, free, quick[1]) == aims(large, free, full[1])


def test_as_many_like_caches_are_kept_in_the_search_as_could_be_used():
    # Only lone threads are free: four in the first cache, and three in each of the others.
    node = ledger(regular(1, 3, 8, threads=2), busy="1,3,5,7,9,11,13-15,17,19,21-23")
    assert lists(node.offer(pod(6))) == ["8,10,12,16,18,20"]
