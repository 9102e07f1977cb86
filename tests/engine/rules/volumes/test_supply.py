"""The arrays choose as a plain search of every volume would, through any run of changes."""

import random

import pytest

from corefit.objects.selectors import matches
from tests.engine.storage import Site, claim, node, pod, read, storage_class, volume

NODES = "abcdef"


def random_volume(rng, name):
    key, values = rng.choice([("kubernetes.io/hostname", NODES), ("rack", "123")])
    on = " ".join(rng.sample(values, rng.choice([0, 1, 1, 1, 1, 2])))
    return volume(name, on, rng.uniform(1, 9), key=key, labels={"speed": rng.choice("xy")})


def plain_search(claims, volumes, labels):
    chosen = {}
    for each in sorted(claims, key=lambda each: each.size):
        fitting = [
            (volume.size, volume.key)
            for volume in volumes
            if volume.size >= each.size
            and each.terms.met_by(volume)
            and volume.key not in chosen.values()
            and any(matches(selector, labels) for selector in volume.reach)
        ]
        if not fitting:
            return None
        chosen[each.name] = min(fitting)[1]
    return chosen


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_a_plain_search(seed):
    rng, site, free, nodes, placed = random.Random(seed), Site(storage_class()), {}, {}, 0
    site.delete(node("a"), node("b"))
    for step in range(120):
        if step < 10 or rng.random() < 0.05:
            name = rng.choice(NODES)
            site.put(changed := node(name, {"rack": rng.choice("123")}))
            nodes[name] = changed["metadata"]["labels"]
        if free and rng.random() < 0.2:
            site.delete(volume(free.pop(rng.choice(list(free))).key))
        for name in (f"v{step}", f"w{step}", rng.choice([*free, f"x{step}"])):
            site.put(changed := random_volume(rng, name))
            free[name] = read(changed)
        selectors = [None, None, {"matchLabels": {"speed": "x"}}]
        claims = [
            claim(f"c{step}-{index}", rng.uniform(1, 9), selector=rng.choice(selectors))
            for index in range(rng.randint(1, 4))
        ]
        site.put(*claims)
        wanting = pod(f"p{step}", *(each["metadata"]["name"] for each in claims))
        expected = {n: plain_search(map(read, claims), free.values(), nodes[n]) for n in nodes}
        assert site.feasible(wanting).split() == sorted(filter(expected.get, nodes))
        if chosen := site.place(wanting):
            assert site.bindings(f"p{step}") == expected[chosen]
            for name in expected[chosen].values():
                del free[name]
            placed += 1
    assert 30 < placed < 110
