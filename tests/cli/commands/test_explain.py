import json

import pytest
import yaml

MACHINE = "--machine", "package:1 numa:1 l3:2 core:4 pu:1"
CORDON = "cordoned: spec.unschedulable is set, as by kubectl cordon or drain"
COUNTED = "Where a node's topology is unknown, its CPUs were only counted.\n"


def node(name, cpu=7, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": 110}}
    return {"kind": "Node", "metadata": {"name": name}, "spec": spec, "status": status}


def pod(key, cpu, sizing="requests", annotations=None, **spec):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    containers = [{"name": "main", "resources": {sizing: {"cpu": cpu, "memory": "1Gi"}}}]
    return {"kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


CLUSTER = [
    node("busy"),
    node("cordoned", unschedulable=True),
    node("idle", cpu=4),
    pod("batch", "2500m", nodeName="busy", priority=-1),
]


@pytest.fixture
def explain(corefit):
    def run(objects, *options):
        return corefit("explain", "-f", "-", *options, stdin=yaml.safe_dump_all(objects))

    return run


def test_a_pod_that_fits_shows_each_rules_score(explain):
    result = explain([*CLUSTER, pod("web", 1), pod("twin", 1)])
    assert result.exit_code == 0
    assert result.stdout == (
        "default/web (and 1 like it) fits 2 of 3 nodes, and goes to idle.\n"
        "                                   idle  busy\n"
        "  TaintToleration                   300   300\n"
        "  NodeResourcesFit                   81    62\n"
        "  NodeResourcesBalancedAllocation    93    87\n"
        "  ImageLocality                       0     0\n"
        "  total                             474   449\n"
        "  Ruled out:\n"
        "    1 node(s) were unschedulable (cordoned)\n"
        f"        {CORDON}\n" + COUNTED
    )


def test_a_pod_that_does_not_fit_shows_the_nearest_miss_and_the_victims(explain):
    result = explain([*CLUSTER, pod("web", 5)])
    assert result.exit_code == 1
    assert result.stdout == (
        "default/web fits 0 of 3 nodes.\n"
        "  2 Insufficient cpu (busy, idle)\n"
        "  1 node(s) were unschedulable (cordoned)\n"
        f"      {CORDON}\n"
        "  Nearest miss: busy\n"
        "    cpu: needs 5, has 4500m free; default/batch holds 2500m\n"
        "  Preemption: on busy\n"
        "    evicts default/batch (priority -1)\n" + COUNTED
    )


def test_each_pod_is_judged_alone_and_listed_in_order(explain):
    pods = [pod("a", 4), pod("huge", 9), pod("b", 4)]
    a, huge, b = json.loads(explain(CLUSTER + pods, "-o", "json").stdout)["results"]
    assert a | {"pod": "default/b"} == b
    assert (a["feasible"], a["certainty"]) == (["busy", "idle"], "unknown")
    assert (huge["node"], huge["feasible"], huge["preemption"]) == (None, [], None)


def test_a_pinned_pod_shows_its_cpus_and_ranks_nodes_by_span(explain):
    # On a, the kubelet would straddle the caches. Its name would have put it first.
    objects = [node("a"), node("b"), pod("old", 2, "limits", nodeName="a"), pod("db", 3, "limits")]
    (result,) = json.loads(explain(objects, *MACHINE, "-o", "json").stdout)["results"]
    assert (result["node"], result["cpus"]) == ("b", {"main": "1-3"})
    assert {name: each["main"]["l3"] for name, each in result["spans"].items()} == {"a": 2, "b": 1}
    lines = [line.split() for line in explain(objects, *MACHINE).stdout.splitlines()]
    assert lines[1:3] == [["b", "a"], ["CPUs", "of", "main", "1-3", "3-5"]]


def test_a_policys_refusal_comes_with_its_advice(explain):
    db = pod("db", 5, "limits", {"corefit.dev/require": "l3"})
    result = explain([node("a"), db], *MACHINE)
    assert "Nearest miss: a\n    would not keep" in result.stdout
    assert "needs 5 CPUs, but the largest L3 cache has 4" in result.stdout


def test_the_nearest_miss_names_the_taints(explain):
    taints = [{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]
    taints += [{"key": "spot", "effect": "NoExecute"}, {"key": "x", "effect": "PreferNoSchedule"}]
    result = explain([node("a", taints=taints), pod("web", 1)])
    assert "the pod does not tolerate gpu=a100:NoSchedule, spot:NoExecute\n" in result.stdout


def test_pods_of_different_shapes_share_an_equal_answer(explain):
    result = explain([*CLUSTER, pod("web", 1), pod("shop/web", 1), pod("big", 2)])
    heads = [line.partition(" fits")[0] for line in result.stdout.splitlines() if " fits" in line]
    assert heads == ["default/web (and 1 like it)", "default/big"]


@pytest.mark.parametrize("cpu", [2, 9])
def test_an_estimate_says_what_was_assumed(explain, cpu):
    answer = explain([node("a"), pod("db", cpu, "limits")], *MACHINE, "-o", "json")
    (result,) = json.loads(answer.stdout)["results"]
    assert result["certainty"] == "estimated"
    assert "no kubelet configuration" in result["assumptions"][0]


@pytest.mark.parametrize("amount", ["8Ei", "1e400"])
def test_absurd_amounts_get_an_answer(explain, amount):
    vast, hog = node("vast", cpu=amount), pod("hog", amount, "limits", nodeName="a")
    hog["status"] = {"phase": "Running"}
    pods = pod("web", 1), pod("huge", amount, "limits")
    answer = explain([node("a"), vast, hog, *pods], "-o", "json")
    assert [each["feasible"] for each in json.loads(answer.stdout)["results"]] == [["vast"], []]


def test_a_pod_that_no_node_is_asked_about_says_why(explain):
    result = explain([*CLUSTER, pod("web", 1, schedulingGates=[{"name": "[red]\x1b[2J"}])])
    assert result.exit_code == 1
    assert r"waiting for scheduling gates: [[red]\x1b[2J]" in result.stdout


PENDING = [pod("shop/web", 1), pod("bank/web", 9), pod("bank/db", 1)]


@pytest.mark.parametrize(("name", "key"), [("db", "bank/db"), ("shop/web", "shop/web")])
def test_one_pod_can_be_picked(explain, name, key):
    result = explain(CLUSTER + PENDING, "--pod", name, "-o", "json")
    assert result.exit_code == 0
    assert [each["pod"] for each in json.loads(result.stdout)["results"]] == [key]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("web", "could be any of shop/web, bank/web"),
        ("batch", "default/batch is not pending: it is bound to busy"),
        ("d", "no pending pod is named d; there is bank/db"),
    ],
)
def test_a_name_that_picks_no_one_pod_is_an_error(explain, name, message):
    result = explain(CLUSTER + PENDING, "--pod", name)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_configuration_changes_the_choice(explain, tmp_path):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": [fit]}],
    }
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert "goes to busy" in explain([*CLUSTER, pod("web", 1)], "--config", path).stdout
