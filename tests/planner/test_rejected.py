import pytest

from tests.planner.questions import ALIGNED, STATIC, node, pod, running, workload


def failed(reason="TopologyAffinityError", cpu=8, message=""):
    status = {"phase": "Failed", "reason": reason, "message": message}
    return pod("upf", cpu, status=status, nodeName="a")


BUSY = [node("a"), running("x", 6, "a"), running("y", 6, "a")]


def test_it_is_put_to_its_kubelet_beside_the_running_pods(ask):
    (result,) = ask("explain", [*BUSY[:2], running("y", 2, "a"), failed(cpu=7)], config=ALIGNED)[
        "results"
    ]
    assert (result["node"], result["rejectedBy"]) == (None, "a")
    assert "1 on 0, 6 on 1. topologyManagerPolicy: best-effort would let it" in result["advice"]


@pytest.mark.parametrize(
    ("objects", "settings", "advice", "certainty"),
    [
        ([failed(cpu=9)], {"config": ALIGNED}, "needs 9 CPUs on 1 NUMA node", "estimated"),
        ([node("a"), failed()], {"config": ALIGNED}, "would admit it now", "estimated"),
        ([*BUSY, failed()], {"config": STATIC}, "as UnexpectedAdmissionError", "estimated"),
        ([node("a"), failed()], {"machine": None}, "give the node's --machine", "unknown"),
        ([failed()], {"machine": None}, "lacks Node a", "unknown"),
        ([*BUSY, failed("OutOfcpu", "3500m")], {"machine": None}, "3 is left", "unknown"),
        (
            [failed("Evicted", 1, "Pod was rejected: The node had condition")],
            {},
            "pressure",
            "exact",
        ),
    ],
)
def test_the_answer_says_how_much_the_input_shows(ask, objects, settings, advice, certainty):
    answer = ask("explain", objects, **settings)
    assert (advice in answer["results"][0]["advice"], answer["certainty"]) == (True, certainty)
    shown = ask.run("explain", objects, "--pod", "upf", **settings)
    assert (shown.exit_code, advice in shown.stdout) == (1, True)


def test_other_failures_and_deleted_pods_are_not_explained(ask):
    assert not ask("explain", [node("a"), failed("DeadlineExceeded")])["results"]
    assert not ask("explain", [node("a"), failed(), {"type": "DELETED", "object": failed()}])[
        "results"
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_a_stateful_sets_rejected_pod_is_made_again_from_its_template(ask, step):
    old = failed(cpu=9)
    owner = {"kind": "StatefulSet", "name": "db", "controller": True}
    old["metadata"] = {"name": "db-0", "labels": {"app": "db"}, "ownerReferences": [owner]}
    objects = [node("a"), workload("db", 1, 4, "StatefulSet"), old][::step]
    assert [each["node"] for each in ask("plan", objects, config=ALIGNED)["results"]] == ["a"]
    new, rejected = ask("explain", objects, "--pod", "db-0", config=ALIGNED)["results"]
    assert (new["node"], rejected["rejectedBy"]) == ("a", "a")
    assert [each["admitted"] for each in ask("pin", objects, config=ALIGNED)["results"]] == [
        True,
        False,
    ]


def test_a_plan_points_to_explain(ask):
    assert (
        "rejected default/upf; `corefit explain`" in ask.run("plan", [node("a"), failed()]).stderr
    )


def test_under_stock_a_rejection_is_foreseen(ask):
    question = [node("a"), pod("db", 9)], "--scheduler", "stock"
    (result,) = ask("explain", *question, config=ALIGNED)["results"]
    assert (result["node"], result["reason"]) == (None, "TopologyAffinityError")
    assert "would fit with cpu: 8" in result["advice"]
    assert ask.run("explain", *question, config=ALIGNED).exit_code == 1
