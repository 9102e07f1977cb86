"""What the simulated controllers find reaches the commands' answers."""

import json

from tests.objects.written import custom, sized, thing
from tests.planner.questions import node, running, workload


def test_an_inferred_pod_is_estimated_whether_or_not_it_fits(ask):
    item = custom("CloneSet", "apps.kruise.io", replicas=2, template=sized(10))
    results = ask("plan", [node("a"), item])["results"]
    assert [(each["node"], each["certainty"]) for each in results] == [
        ("a", "estimated"),
        (None, "estimated"),
    ]


def test_what_is_skipped_is_in_the_answer(ask):
    result = ask.run("plan", [node("a"), custom("Flock", "a.io", template=sized(1))], "-o", "json")
    assert [(each["kind"], each["name"]) for each in json.loads(result.stdout)["skipped"]] == [
        ("Flock", "default/x")
    ]
    assert "not planned: Flock default/x" in result.stderr


def test_a_chart_with_classes_runs_on_nodes_that_we_made_up(ask):
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    item = workload("db", 1, 2, "StatefulSet", claims, runtimeClassName="nvidia")
    (result,) = ask("plan", [item], "--nodes", 1)["results"]
    assert (result["node"], result["certainty"]) == ("node-1", "estimated")


def test_a_quota_keeps_pods_pending_and_limits_capacity(ask):
    given = [node("a"), thing("ResourceQuota", "team", spec={"hard": {"cpu": 7}})]
    results = ask("plan", [*given, workload("web", 4, 2)])["results"]
    assert [each["node"] for each in results] == ["a", "a", "a", None]
    assert "exceeded quota: team" in results[-1]["message"]
    (count,) = ask("capacity", [*given, workload("web", 1, 2)])["results"]
    assert (count["fits"], count["limitedBy"]) == (3, "cpu of ResourceQuota team")


def test_new_nodes_get_their_models_daemons_once(ask):
    def nodes_to_add(*daemons):
        return ask("capacity", [node("a"), *daemons, workload("web", 9, "4500m")])["pools"][0][
            "add"
        ]

    daemon, static = (running("logs", "2500m", "a", owner=kind) for kind in ("DaemonSet", "Node"))
    daemon_set = workload("logs", 1, "2500m", "DaemonSet")
    assert nodes_to_add() == 2
    assert nodes_to_add(daemon) == nodes_to_add(static) == nodes_to_add(daemon, daemon_set) == 4


def test_an_operators_pods_are_spread_by_default(ask):
    item = custom("Kafka", "kafka.strimzi.io", kafka={"replicas": 3})
    assert {each["node"] for each in ask("plan", [*map(node, "abc"), item])["results"]} == {*"abc"}
