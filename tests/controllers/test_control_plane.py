import pytest

from corefit import limits
from corefit.controllers.replicas import node_of
from corefit.errors import InputError
from tests.objects.written import container, event, node, owned, pod, pods, workload

DONE = {"conditions": [{"type": "Complete", "status": "True"}]}


def made(*items):
    """The names of the pods that were not in the input."""
    return [name for name, each in pods(*items).items() if not each.uid]


@pytest.mark.parametrize(
    ("kind", "fields", "count"),
    [
        ("Deployment", {}, 1),
        ("Deployment", {"replicas": None}, 1),
        ("Deployment", {"replicas": 0}, 0),
        ("Deployment", {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}, 0),
        ("ReplicaSet", {"replicas": 2}, 2),
        ("ReplicationController", {"replicas": 2}, 2),
        ("StatefulSet", {"replicas": 2}, 2),
        ("Job", {"completions": 9}, 1),
        ("Job", {"parallelism": 4, "completions": 3}, 3),
        ("Job", {"parallelism": 4, "completions": 9, "status": {"succeeded": 7}}, 2),
        ("Job", {"parallelism": 4, "status": {"succeeded": 1}}, 0),
        ("Job", {"status": DONE}, 0),
        ("Job", {"suspend": True}, 0),
        ("CronJob", {"parallelism": 2}, 2),
        ("CronJob", {"suspend": True}, 0),
    ],
)
def test_how_many_replicas(kind, fields, count):
    assert made(workload(kind, **fields)) == [f"web-{n}" for n in range(count)]


def test_a_deployment_adds_what_its_replica_sets_lack():
    owners = [{"kind": "Deployment", "name": "web", "controller": True}]
    labels = {"app": "web", "pod-template-hash": "abc"}
    found = pods(
        workload("Deployment", replicas=3),
        workload("ReplicaSet", replicas=3)
        | {"metadata": {"name": "web-abc", "ownerReferences": owners}},
        owned("web-abc-1", "ReplicaSet", "web-abc", labels),
        owned("web-abc-2", "ReplicaSet", "web-abc", labels, status={"phase": "Failed"}),
        owned("web-api-abc-1", "ReplicaSet", "web-api-abc", labels),
    )
    assert [each.labels for each in found.values() if not each.uid] == [labels, labels]


def test_a_pod_without_an_owner_counts_by_its_labels_in_its_own_namespace():
    here, there = ({"uid": "1", "labels": {"app": "web"}, "namespace": n} for n in ("", "other"))
    assert len(made(workload("Deployment", replicas=3), pod("a", here), pod("b", there))) == 2


def test_a_cron_job_does_not_add_to_a_run_in_progress():
    owners = [{"kind": "CronJob", "name": "web", "controller": True}]
    run = workload("Job", "web-123", {"ownerReferences": owners})
    assert made(workload("CronJob"), run) == ["web-123-0"]


def test_a_stateful_set_fills_the_gaps_in_its_range():
    running = [owned(f"web-{n}", "StatefulSet", "web") for n in (1, 3, 5, 6)]
    stateful = workload("StatefulSet", replicas=3, ordinals={"start": 2})
    assert made(stateful, *running) == ["web-2", "web-4"]
    assert pods(stateful)["web-2"].labels["apps.kubernetes.io/pod-index"] == "2"


def test_workloads_of_one_name_keep_their_replicas_apart():
    found = pods(workload("Deployment"), workload("StatefulSet"))
    assert {name: each.owner.kind for name, each in found.items()} == {
        "web-0": "StatefulSet",
        "web-1": "ReplicaSet",
    }


@pytest.mark.parametrize("item", [pod(), workload("Job")], ids=["Pod", "Job"])
def test_each_generated_name_is_a_new_object(item):
    item = item | {"metadata": {"generateName": "run-"}}
    assert len(pods(item, item)) == 2


def test_a_daemon_goes_to_each_node_that_suits_it_and_lacks_one():
    labels = {"pool": "a"}
    nodes = [
        node("bare", labels),
        node(
            "cordoned",
            labels,
            taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}],
        ),
        node("tainted", labels, taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        node("served", labels),
        node("adopted", labels),
        node("other"),
    ]
    running = [owned(f"on-{n}", "DaemonSet", "web", nodeName=n) for n in ("served", *"uvwxyz")]
    running.append(pod("stray", {"uid": "1", "labels": {"app": "web"}}, nodeName="adopted"))
    found = pods(workload("DaemonSet", pod_spec={"nodeSelector": labels}), *nodes, *running)
    assert [node_of(each) for each in found.values() if not each.uid] == ["bare", "cordoned"]


def test_daemons_follow_nodes_as_they_come_and_go():
    start = workload("DaemonSet"), node("a")
    changes = [event("ADDED", node("b")), event("MODIFIED", node("b", {"x": "y"}))]
    assert made(*start, *changes) == ["web-a", "web-b"]
    assert made(*start, event("DELETED", node("a"))) == []
    assert made(*start, event("DELETED", node("a")), event("ADDED", node("a"))) == ["web-a"]


def test_events_scale_a_workload():
    def scaled(change, replicas):
        return event(change, workload("Deployment", replicas=replicas))

    assert len(made(scaled("ADDED", 1), scaled("MODIFIED", 3))) == 3
    assert made(scaled("ADDED", 3), scaled("MODIFIED", 1)) == ["web-0"]
    assert made(scaled("ADDED", 3), scaled("DELETED", 3)) == []


def test_the_last_version_of_an_object_counts():
    versions = [pod(containers=[container(requests={"cpu": n})]) for n in (1, 2)]
    assert [each.spec.requests for each in pods(*versions).values()] == [{"cpu": 2000}]


def test_only_pods_that_would_be_made_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "PODS", 3)
    nodes = [node(name, {"name": name}) for name in "abcd"]
    assert made(workload("DaemonSet", pod_spec={"nodeSelector": {"name": "a"}}), *nodes)
    for items in (
        [workload("DaemonSet"), *nodes],
        [workload("Deployment", name, replicas=2) for name in "ab"],
        [event("ADDED", workload("Job", parallelism=4))],
        [pod(name) for name in "abcd"],
    ):
        with pytest.raises(InputError, match="more pods than the limit"):
            pods(*items)


def test_objects_with_one_generate_name_are_two_even_without_a_dash():
    job = workload("Job") | {"metadata": {"generateName": "migrate"}}
    assert len(pods(job, job)) == 2
