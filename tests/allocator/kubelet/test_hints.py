"""The search for a merged hint, against trying every combination as the kubelet does."""

import random
from functools import reduce
from itertools import product
from operator import and_

from corefit.allocator.kubelet.hints import Hint, TopologyManager
from corefit.allocator.offer import Offer
from corefit.objects.demand import Demand, Need
from tests.allocator.gpu_nodes import GPU, gpu_machine, gpu_node

NIC = "example.com/nic"


def every_combination(providers, every):
    lists = [[n for w in range(1, 5) for n in provider.of_width(w)] for provider in providers]
    preferred = [n for n in range(1, every + 1) if all(p.prefers(n) for p in providers)]
    if preferred:
        return Hint(min(preferred, key=lambda n: (n.bit_count(), n)), True)
    lists = [each for each in lists if each]
    target = max((each[0].bit_count() for each in lists), default=0)
    overlaps = {reduce(and_, hints, every) for hints in product(*lists)} - {0}

    def rank(nodes):
        return nodes.bit_count() > target, abs(nodes.bit_count() - target), nodes

    return Hint(min(overlaps, key=rank, default=every), False)


def test_best_effort_gives_what_trying_every_combination_gives(monkeypatch):
    merge, overlaps = TopologyManager.merge, []

    def checked(manager, providers):
        hint = merge(manager, providers)
        assert hint == every_combination(providers, manager.all)
        overlaps.append(not hint.preferred)
        return hint

    monkeypatch.setattr(TopologyManager, "merge", checked)
    rng, machine = random.Random(3), gpu_machine("package:2 numa:2 l3:1 core:4 pu:1", 2, (GPU, NIC))
    for memory in {}, {"static_memory": True, "reserved_memory": ((0, "memory", 100 << 20),)}:
        node = gpu_node("best-effort", machine, **memory)
        for name in map(str, range(150)):
            devices = tuple((kind, rng.randint(0, 3)) for kind in (NIC, GPU) if rng.random() < 0.8)
            size = (("memory", rng.choice([1, 6, 20]) << 30),)
            demand = Demand((Need("app", "app", rng.randint(1, 6), size, devices),))
            if isinstance(offer := node.policy.offer(node.room, demand), Offer):
                node = node.commit(name, offer)
            elif node.held:
                node = node.release(rng.choice(list(node.held)))
    assert sum(overlaps) > 100
