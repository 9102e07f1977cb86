import copy
import random

import pytest

from corefit.allocator.offer import Offer
from corefit.errors import InputError
from corefit.nrt.read import ledger_of
from tests.nrt import samples
from tests.nrt.samples import GIB, container, encoded, pod, with_attributes

ZONE = {"cpu": (8, 6, 3), "memory": (8 * GIB, 7 * GIB, 4 * GIB), "example.com/nic": (2, 2, 1)}
REPORTS = [
    samples.nfd(),
    samples.nri_plugins(),
    samples.nri_plugins(shared="8"),
    samples.koordinator(),
    samples.exporter(ZONE, ZONE, scope="pod"),
    samples.exporter(ZONE, ZONE, policy="restricted"),
    with_attributes(samples.ours(pod("db", 2)), {"corefit.dev/version": "2"}),
]
PODS = [
    pod("db", 2),
    pod("a", 1, 2, init=[3]),
    pod("b", container("c", 1, **{"example.com/nic": 1})),
]
ODD = [None, "", "0", "3", "0-3", "1500m", 7, [], {}, "Node", "socket", "root", "node-5", "cpu"]


def places(item):
    for key, value in item.items() if isinstance(item, dict) else enumerate(item):
        yield item, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.parametrize("seed", range(len(REPORTS)))
def test_a_damaged_object_is_refused_or_gives_a_sound_ledger(seed):
    rng, read = random.Random(seed), 0
    for _ in range(100):
        report = copy.deepcopy(REPORTS[seed])
        for parent, key in rng.sample(list(places(report)), 2):
            parent[key] = rng.choice(ODD)
        try:
            ledger = ledger_of(encoded(report), PODS)
        except InputError:
            continue
        for each in PODS if ledger else ():
            ledger = ledger.release(each.key)
            if isinstance(offer := ledger.offer(each.spec.demand), Offer):
                ledger = ledger.commit(each.key, offer)
            ledger.validate()
            read += 1
    assert read
