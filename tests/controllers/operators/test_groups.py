import pytest

from tests.objects.written import custom, new_pods, owned, sized, skipped

LWS = "leaderworkerset.sigs.k8s.io/"


def cpus(*items):
    return {name: each.spec.requests["cpu"] / 1000 for name, each in new_pods(*items).items()}


def leaders_and_workers(metadata=None):
    group = {"size": 3, "leaderTemplate": sized(1), "workerTemplate": sized(4)}
    return custom(
        "LeaderWorkerSet",
        "leaderworkerset.x-k8s.io",
        "x",
        metadata,
        replicas=2,
        leaderWorkerTemplate=group,
    )


def test_each_group_has_a_leader_and_workers():
    workers = dict.fromkeys(["x-0-1", "x-0-2", "x-1-1", "x-1-2"], 4)
    assert cpus(leaders_and_workers()) == {"x-0": 1, "x-1": 1} | workers


def test_a_running_leader_is_not_taken_for_a_worker():
    leader = owned(
        "x-0",
        "StatefulSet",
        "x",
        {f"{LWS}name": "x", f"{LWS}worker-index": "0"},
        **sized(1)["spec"],
    )
    assert set(new_pods(leaders_and_workers(), leader)) == {
        "x-1",
        "x-0-1",
        "x-0-2",
        "x-1-1",
        "x-1-2",
    }


def test_an_exclusive_group_draws_its_own_pods_and_repels_the_others():
    found = new_pods(leaders_and_workers({"annotations": {f"{LWS}exclusive-topology": "rack"}}))
    affinity = found["x-0-1"].spec.affinity
    for terms, group in (affinity.pod_affinity, "x-0"), (affinity.pod_anti_affinity, "x-1"):
        selector = terms.required[0].label_selector
        chosen = {name for name, each in found.items() if selector.matches(each.labels)}
        assert chosen == {group, f"{group}-1", f"{group}-2"}


def job(name, replicas=1, more=None, **spec):
    return {
        "name": name,
        "replicas": replicas,
        "template": {"spec": {"template": sized(2, "node"), **spec}},
        **(more or {}),
    }


def test_a_job_set_runs_each_job_at_its_parallelism():
    after = {"dependsOn": [{"name": "fetch", "status": "Complete"}]}
    item = custom(
        "JobSet",
        "jobset.x-k8s.io",
        replicatedJobs=[job("fetch"), job("w", 2, after, parallelism=3, completions=2)],
    )
    assert list(new_pods(item)) == ["x-w-0-0", "x-w-0-1", "x-w-1-0", "x-w-1-1"]
    assert "ends before" in skipped(item)["JobSet"]


def test_a_train_job_overrides_its_runtime():
    trainer = job("node")
    trainer["template"]["metadata"] = {
        "labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    }
    runtime = custom(
        "ClusterTrainingRuntime",
        "trainer.kubeflow.org",
        "torch",
        template={"spec": {"replicatedJobs": [trainer]}},
    )
    size = {"numNodes": 2, "resourcesPerNode": {"requests": {"cpu": 7}}}
    item = custom("TrainJob", "trainer.kubeflow.org", runtimeRef={"name": "torch"}, trainer=size)
    assert (cpus(item, runtime), skipped(item, runtime)) == ({"x-node-0-0": 7, "x-node-0-1": 7}, {})
    assert "ClusterTrainingRuntime torch is not in the input" in skipped(item)["TrainJob"]


def ray(**workers):
    group = {"groupName": "g", "template": sized(4), **workers}
    return {"headGroupSpec": {"template": sized(1)}, "workerGroupSpecs": [group]}


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 0),
        ({"replicas": 1, "minReplicas": 2}, 2),
        ({"replicas": 9, "maxReplicas": 3}, 3),
        ({"replicas": 2, "numOfHosts": 4}, 8),
        ({"replicas": 2, "suspend": True}, 0),
    ],
)
def test_how_many_ray_workers(fields, count):
    assert list(cpus(custom("RayCluster", "ray.io", **ray(**fields))).values()) == [1] + [4] * count


def test_a_ray_job_has_a_submitter_and_its_head_an_autoscaler():
    item = custom("RayJob", "ray.io", rayClusterSpec=ray() | {"enableInTreeAutoscaling": True})
    assert cpus(item) == {"x-head-0": 1.5, "x-submitter-0": 0.5}


def test_the_cluster_of_a_ray_service_is_counted_once():
    owners = [{"kind": "RayService", "name": "x", "controller": True}]
    child = custom(
        "RayCluster",
        "ray.io",
        "x-b7k2q",
        {"uid": "1", "ownerReferences": owners},
        **ray(replicas=1),
    )
    labels = {"ray.io/cluster": "x-b7k2q", "ray.io/node-type": "head"}
    head = owned("x-b7k2q-head-zzzzz", "RayCluster", "x-b7k2q", labels, **sized(1)["spec"])
    service = custom("RayService", "ray.io", rayClusterConfig=ray(replicas=1))
    assert cpus(service, child, head) == {"x-b7k2q-g-worker-0": 4}
