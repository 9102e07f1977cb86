from corefit.objects.node import ZONE
from tests.engine.making import (
    apart,
    decide,
    engine_of,
    feasible,
    near,
    node,
    place,
    pod,
    read,
    term,
)

NODES = node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b"), node("nowhere")


def test_the_first_of_a_group_goes_anywhere_with_the_label_and_the_rest_follow():
    first, second = (
        pod(name, labels={"app": "web"}, affinity=near(term("web", ZONE))) for name in "12"
    )
    engine = engine_of(*NODES)
    assert feasible(engine, first) == ["a1", "a2", "b1"]
    assert place(engine, first) == "a1"
    assert feasible(engine, second) == ["a1", "a2"]


def test_pods_of_a_deleted_node_repel_nobody():
    engine = engine_of(*NODES, pod("db", on="a1", labels={"app": "db"}))
    web = pod("web", affinity=apart(term("db", ZONE)))
    assert feasible(engine, web) == ["b1", "nowhere"]
    engine.delete("Node", "a1")
    assert feasible(engine, web) == ["a2", "b1", "nowhere"]


def test_a_selector_of_namespaces_that_were_not_given_is_not_guessed_at():
    engine = engine_of(*NODES, read("Namespace", "default"), pod("bank/db", on="a1"))
    web = pod("web", affinity=apart(term("db", namespaceSelector={"matchLabels": {"env": "prod"}})))
    assert "without Namespace bank" in decide(engine, web).message
    engine.put(read("Namespace", "bank"))
    assert len(feasible(engine, web)) == len(NODES)


def test_every_namespace_is_known_to_bear_its_name():
    engine = engine_of(*NODES, pod("bank/db", on="b1", labels={"app": "db"}))
    bank = {"matchLabels": {"kubernetes.io/metadata.name": "bank"}}
    assert feasible(engine, pod("web", affinity=near(term("db", namespaceSelector=bank)))) == ["b1"]


def test_a_running_pods_selector_of_namespaces_that_were_not_given_is_not_guessed_at():
    prod = term("web", namespaceSelector={"matchLabels": {"env": "prod"}})
    engine = engine_of(*NODES, pod("bank/db", on="a1", affinity=apart(prod)))
    web = pod("web", labels={"app": "web"})
    assert "without Namespace default" in decide(engine, web).message
    engine.put(read("Namespace", "default", {"labels": {"env": "prod"}}))
    assert feasible(engine, web) == ["a2", "b1", "nowhere"]


def test_the_first_pod_of_a_selected_namespace_reaches_a_cached_shape():
    prod = {"labels": {"env": "prod"}}
    engine = engine_of(*NODES, read("Namespace", "default"), read("Namespace", "bank", prod))
    web = pod("web", affinity=near(term("db", namespaceSelector={"matchLabels": prod["labels"]})))
    assert feasible(engine, web) == []
    engine.put(pod("bank/db", on="b1", labels={"app": "db"}))
    assert feasible(engine, web) == ["b1"]
