from collections import Counter

import pytest

from corefit.engine import Profile
from tests.engine.making import engine_of, feasible, node, place, pod, points


def test_pods_that_request_nothing_do_not_pile_up():
    engine = engine_of(*(node(name, cpu=1) for name in "abc"))
    bare = (pod(f"bare-{index}", container={"resources": {}}) for index in range(9))
    assert Counter(place(engine, each) for each in bare) == {"a": 3, "b": 3, "c": 3}


def test_a_pod_takes_one_slot_whatever_it_requests():
    engine, greedy = engine_of(node("a")), {"resources": {"requests": {"pods": 500}}}
    assert [place(engine, pod(name, container=greedy)) for name in "xy"] == ["a", "a"]


def test_most_allocated_fills_one_node_before_the_next():
    engine = engine_of(
        node("a", cpu=4),
        node("b", cpu=4),
        profile=Profile(strategy="MostAllocated", weights={"NodeResourcesBalancedAllocation": 0}),
    )
    assert [place(engine, pod(f"web-{index}", cpu=2)) for index in range(3)] == ["a", "a", "b"]


def test_pod_level_requests_are_scored_only_once_the_pod_is_bound():
    large = pod("large", resources={"requests": {"cpu": 8}})
    engine = engine_of(
        node("a", cpu=10), node("b", cpu=4), profile=Profile(scored_resources=(("cpu", 1),))
    )
    assert points(engine, large, "NodeResourcesFit") == {"a": 99}
    place(engine, large)
    assert points(engine, pod("web"), "NodeResourcesFit")["a"] == 19


@pytest.mark.parametrize("resource", ["memory", "example.com/gpu"])
def test_amounts_too_large_for_64_bits_neither_wrap_nor_fit(resource):
    def wanting(amount):
        return pod("web", container={"resources": {"limits": {resource: amount}}})

    engine = engine_of(node("a", more={resource: "8"}), node("vast", more={resource: "7Ei"}))
    assert feasible(engine, wanting("1Pi")) == ["vast"]
    assert feasible(engine, wanting("1e30")) == []
    assert 0 <= points(engine, wanting("1Pi"), "NodeResourcesFit")["vast"] <= 100
