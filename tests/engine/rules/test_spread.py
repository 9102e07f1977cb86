from collections import Counter

from tests.engine.making import decide, engine_of, node, place, pod, points, read, spread

NODES = node("a1", cpu=64, zone="a"), node("a2", cpu=64, zone="a"), node("b1", cpu=2, zone="b")


def test_placements_keep_within_the_skew_until_a_zone_is_full():
    engine = engine_of(*NODES)
    *fitting, last = (
        pod(f"web-{n}", cpu=1, labels={"app": "web"}, topologySpreadConstraints=[spread("web")])
        for n in range(6)
    )
    assert Counter(place(engine, each)[0] for each in fitting) == {"a": 3, "b": 2}
    assert decide(engine, last).message == (
        "0/3 nodes are available: 1 Insufficient cpu, "
        "2 node(s) didn't match pod topology spread constraints."
    )


def test_a_service_that_appears_starts_the_default_spreading():
    engine = engine_of(*NODES, pod("old", on="a1", labels={"app": "web"}))
    web = pod("web", labels={"app": "web"})
    assert set(points(engine, web, "PodTopologySpread").values()) == {None}
    engine.put(read("Service", "web", spec={"selector": {"app": "web"}}))
    scores = points(engine, web, "PodTopologySpread")
    assert scores["a1"] < scores["a2"] < scores["b1"]
