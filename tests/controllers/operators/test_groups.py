import pytest

from corefit.objects.gangs import VOLCANO_MINIMUM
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


def volcano(status=None, **spec):
    tasks = [{"replicas": 3, "minAvailable": 2, "template": sized(1)}, {"template": sized(1)}]
    return custom("Job", "batch.volcano.sh", status=status, tasks=tasks, **spec)


def minimums(*items):
    return {each.annotations.get(VOLCANO_MINIMUM) for each in new_pods(*items).values()}


def test_a_volcano_job_lends_its_pods_what_they_do_not_state():
    item = volcano(priorityClassName="high", volumes=[{"volumeClaimName": "data"}])
    spec = new_pods(item)["x-default1-0"].spec
    assert (spec.scheduler_name, spec.priority_class_name) == ("volcano", "high")
    assert spec.volumes[0].persistent_volume_claim.claim_name == "data"
    assert (minimums(item), minimums(volcano(minAvailable=4))) == ({"3"}, {"4"})
    assert not new_pods(volcano({"state": {"phase": "Completed"}}))
    assert "networkTopology" in skipped(volcano(networkTopology={"highestTierAllowed": 1}))["Job"]


@pytest.mark.parametrize(
    ("policy", "minimum"), [(None, None), ({"queue": "a"}, "3"), ({"minAvailable": 2}, "2")]
)
def test_a_training_job_with_a_scheduling_policy_is_a_gang(policy, minimum):
    roles = {"Worker": {"replicas": 3, "template": sized(4)}}
    run = {"schedulingPolicy": policy}
    item = custom("PyTorchJob", "kubeflow.org", pytorchReplicaSpecs=roles, runPolicy=run)
    assert minimums(item) == {minimum}


def test_so_are_a_train_job_and_a_ray_cluster_that_ask_to_be():
    jobs = {"spec": {"replicatedJobs": [job("node", 2)]}}
    group, policy = "trainer.kubeflow.org", {"coscheduling": {}}
    runtime = custom("ClusterTrainingRuntime", group, template=jobs, podGroupPolicy=policy)
    assert minimums(runtime, custom("TrainJob", group, runtimeRef={"name": "x"})) == {"2"}
    marked = {"labels": {"ray.io/gang-scheduling-enabled": "true"}}
    assert minimums(custom("RayCluster", "ray.io", "x", marked, **ray(replicas=2))) == {"3"}
