import json

import pytest

from tests.objects.written import custom, event
from tests.planner.questions import node, pod, running, workload
from tests.planner.rollout_cases import CASES, RolloutCase, partition, surge


@pytest.fixture
def plan(ask):
    def run(objects, *options):
        result = ask.run("plan", objects, "-o", "json", *options, machine=None)
        return result.exit_code, json.loads(result.stdout), result.stderr

    return run


def replica(name, cpu, on="a", owner=("ReplicaSet", "web-abc"), **spec):
    owners = [{"kind": owner[0], "name": owner[1], "controller": True}]
    metadata = {"uid": name, "labels": {"app": "web"}, "ownerReferences": owners}
    return pod(name, cpu, metadata=metadata, nodeName=on, **spec)


def changing(case):
    nodes = [node(f"n{number}", 10) for number in range(case.nodes)]
    return [*nodes, *case.policies(), case.version(0), event("MODIFIED", case.version(1))]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_how_far_a_rollout_gets(plan, case):
    status, answer, _ = plan(changing(case), "--rollout")
    (rollout,) = answer["rollouts"]
    assert (status, bool(rollout["stuckAt"]), rollout["updated"]) == (
        case.sticks,
        case.sticks,
        case.end[0],
    )
    assert rollout["old"] == (case.end[1] if case.sticks else 0)


@pytest.mark.parametrize(
    ("name", "reason", "strategy_at_fault"),
    [
        ("no room to surge", "Insufficient cpu", True),
        ("daemons cannot surge", "Insufficient cpu", True),
        ("grows until full", "Insufficient cpu", False),
        ("ordinals until full", "Insufficient cpu", False),
        ("no quota to surge", "exceeded quota: team", False),
    ],
)
def test_it_says_why_it_sticks(plan, name, reason, strategy_at_fault):
    _, answer, _ = plan(changing(CASES[name]), "--rollout")
    (rollout,) = answer["rollouts"]
    assert reason in rollout["message"]
    assert ("once the old ones have gone" in rollout["message"]) == strategy_at_fault
    assert rollout["stuckAt"] in [each["pod"] for each in answer["results"] if not each["node"]]


def test_without_the_option_a_change_gets_a_note(plan):
    status, answer, notes = plan([node("a"), replica("old", 8), workload("web", 1, 800)])
    assert (status, "rollouts" in answer) == (0, False)
    assert "Deployment default/web: running pods differ from the template" in notes


def test_what_admission_added_is_no_change(plan):
    old = replica("old", 8, tolerations=[{"operator": "Exists"}])
    old["spec"]["containers"].append({"name": "mesh"})
    assert plan([node("a"), old, workload("web", 1, "8000m")], "--rollout")[1]["rollouts"] == []


def test_a_new_environment_is_a_change_where_the_old_template_is_known(plan):
    def version(value):
        item = workload("web", 1, 8)
        item["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": value}]
        return item

    given = [node("a"), replica("old", 8), version("1")]
    assert [plan([*given, version(value)], "--rollout")[0] for value in "12"] == [0, 1]


def test_old_pods_that_never_ran_are_not_left_pending(plan):
    given = [node("a"), replica("old", 800, on=""), workload("web", 1, 8)]
    assert [plan(given, *option)[0] for option in ([], ["--rollout"])] == [1, 0]


def test_an_ordered_stateful_set_waits_for_an_old_pod_that_never_ran(plan):
    for policy, status in ("OrderedReady", 1), ("Parallel", 0):
        fixed = workload("web", 1, 8, "StatefulSet", {"podManagementPolicy": policy})
        found = plan(
            [node("a"), replica("web-0", 800, "", ("StatefulSet", "web")), fixed], "--rollout"
        )
        assert found[0] == status
        assert ("delete it by hand" in found[1]["rollouts"][0]["message"]) == status


def test_a_manifest_without_replicas_keeps_their_number(plan):
    olds = [replica(name, 2) for name in "xyz"]
    assert (
        plan([node("a"), *olds, workload("web", None, 3)], "--rollout")[1]["rollouts"][0]["updated"]
        == 3
    )


def test_one_rollout_makes_room_for_another(plan):
    other = running("other-1", 8, "a", owner=None)
    other["metadata"]["labels"] = {"app": "other"}
    changes = workload("web", 1, 7), workload("other", 1, 1, own=surge(0, 1))
    assert plan([node("a"), replica("old", 6), other, *changes], "--rollout")[0] == 0


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("Deployment", {"paused": True}), ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}})],
)
def test_a_controller_that_leaves_its_pods_alone(plan, kind, fields):
    status, answer, _ = plan(
        changing(RolloutCase(kind, 1, 1, (2, 800), fields, (0, 1), False)), "--rollout"
    )
    assert (status, answer["rollouts"][0]["old"]) == (0, 1)
    assert "old pods stay" in answer["rollouts"][0]["message"]


def test_an_operator_is_assumed_to_go_one_by_one(plan):
    for cpu, status in (12, 0), (800, 1):
        spec = workload("web", 1, cpu)["spec"]
        old = replica("web-x", 8, owner=("CloneSet", "web"))
        found = plan(
            [node("a"), old, custom("CloneSet", "apps.kruise.io", "web", **spec)], "--rollout"
        )
        assert found[0] == status
        assert "one at a time" in found[1]["results"][0]["assumptions"][-1]


def test_the_summary_for_a_person(ask):
    shown = " ".join(
        ask.run(
            "plan", changing(CASES["ordinals until full"]), "--rollout", machine=None
        ).stdout.split()
    )
    assert "default/web sticks at default/web-1, with 1 new pod running and 1 old left" in shown


@pytest.mark.parametrize(
    ("kind", "group", "strategy", "status"),
    [
        ("Rollout", "argoproj.io", {"blueGreen": {}}, 1),
        ("Rollout", "argoproj.io", {"canary": {"maxSurge": 0, "maxUnavailable": 1}}, 0),
        ("Rollout", "argoproj.io", {"canary": {"maxSurge": 0, "trafficRouting": {}}}, 1),
        ("DeploymentConfig", "apps.openshift.io", {}, 1),
        ("DeploymentConfig", "apps.openshift.io", {"rollingParams": {"maxUnavailable": 1}}, 0),
        ("DeploymentConfig", "apps.openshift.io", {"type": "Recreate"}, 0),
    ],
)
def test_a_stand_in_for_a_deployment_surges_as_one(plan, kind, group, strategy, status):
    item = custom(kind, group, "web", **workload("web", 1, 12)["spec"], strategy=strategy)
    assert plan([node("a"), replica("old", 8), item], "--rollout")[0] == status


@pytest.mark.parametrize(("dynamic", "status"), [(False, 1), (True, 0)])
def test_a_routed_canary_keeps_its_old_pods_unless_they_scale_with_it(plan, dynamic, status):
    canary = {"trafficRouting": {}, "dynamicStableScale": dynamic, "steps": [{"setWeight": 50}]}
    spec = workload("web", 2, 5)["spec"]
    item = custom("Rollout", "argoproj.io", "web", **spec, strategy={"canary": canary})
    found = plan([node("a"), replica("x", 4), replica("y", 4), item], "--rollout")
    assert (found[0], "assumed to pass its steps" in found[2]) == (status, True)


def test_a_stateful_set_says_that_it_goes_one_by_one_whatever_it_allows(plan):
    case = RolloutCase("StatefulSet", 1, 3, (2, 3), surge(None, 2, "updateStrategy"), (3, 0), False)
    _, answer, notes = plan(changing(case), "--rollout")
    assert (answer["results"][-1]["assumptions"] != [], "maxUnavailable" in notes) == (True, True)


def test_a_partition_that_keeps_every_pod_is_named(plan):
    case = RolloutCase("StatefulSet", 1, 2, (2, 800), partition(2), (0, 2), False)
    assert "partition" in plan(changing(case), "--rollout")[1]["rollouts"][0]["message"]


def test_a_note_says_when_a_change_could_be_missed(plan):
    given = [node("a"), replica("old", 8), workload("web", 1, 8)]
    for more, options, told in (
        ([], [], False),
        ([], ["--rollout"], True),
        (given[2:], ["--rollout"], False),
    ):
        assert ("would be missed" in plan(given + more, *options)[2]) == told


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_fewer_replicas_make_room(plan, kind):
    owner = ("ReplicaSet", "web-abc") if kind == "Deployment" else (kind, "web")
    given = [node("a"), *(replica(f"web-{n}", 6, owner=owner) for n in range(2)), pod("new", 8)]
    statuses = [plan([*given, workload("web", n, 6, kind)], "--rollout")[0] for n in (1, 2, None)]
    assert statuses == [0, 1, 1]


def test_a_run_of_the_old_template_does_not_stand_in_for_a_changed_job(plan):
    stored = workload("web", 1, 8, "Job")
    stored["spec"]["template"]["metadata"]["labels"]["controller-uid"] = "1"
    given = [node("a"), stored, replica("web-x", 8, owner=("Job", "web"))]
    assert [plan([*given, workload("web", 1, cpu, "Job")])[0] for cpu in (8, 800)] == [0, 1]


def test_a_changed_replica_set_is_told_of(plan):
    given = [node("a"), replica("x", 8, owner=("ReplicaSet", "web"))]
    _, answer, _ = plan([*given, workload("web", 1, 800, "ReplicaSet")], "--rollout")
    assert "the new template was not tried" in answer["rollouts"][0]["message"]


def test_a_new_size_is_seen_whatever_the_operator_calls_its_container(plan):
    old = replica("x-connect-0", 8, owner=("StrimziPodSet", "x-connect"))
    item = custom("KafkaConnect", "kafka.strimzi.io", resources={"limits": {"cpu": 800}})
    assert plan([node("a"), old, item], "--rollout")[0] == 1


def test_a_new_image_rolls_an_operators_pods(plan):
    old, spec = replica("old", 8), workload("web", 1, 8)["spec"]
    old["spec"]["containers"][0]["image"] = "web:1"
    spec["template"]["spec"]["containers"][0]["image"] = "web:2"
    assert plan([node("a"), old, custom("Rollout", "argoproj.io", "web", **spec)], "--rollout")[0]
    triggered = custom(
        "DeploymentConfig", "apps.openshift.io", "web", **spec, triggers=[{"type": "ImageChange"}]
    )
    assert plan([node("a"), old, triggered], "--rollout")[1]["rollouts"] == []
