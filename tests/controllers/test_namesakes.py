from tests.objects.written import custom, event, new_pods, node, owned, sized, skipped, workload


def training(kind, field):
    return custom(
        kind, "kubeflow.org", **{field: {"Worker": {"replicas": 2, "template": sized(1)}}}
    )


TF, MPI = training("TFJob", "tfReplicaSpecs"), training("MPIJob", "mpiReplicaSpecs")


def owners(*items):
    return sorted(each.owner.kind for each in new_pods(*items).values())


def test_two_operators_objects_of_one_name_each_have_their_pods():
    assert owners(TF, MPI) == ["MPIJob", "MPIJob", "TFJob", "TFJob"]


def test_a_running_pod_counts_only_for_its_own_object():
    labels = {"training.kubeflow.org/job-name": "x", "training.kubeflow.org/replica-type": "worker"}
    real = owned("x-worker-0", "TFJob", "x", labels, **sized(1)["spec"])
    assert owners(MPI, TF, real) == ["MPIJob", "MPIJob", "TFJob"]


def test_daemons_whose_names_run_together_are_both_made():
    daemons = workload("DaemonSet", "a"), workload("DaemonSet", "a-b")
    assert len(new_pods(node("b-c"), node("c"), *daemons)) == 4


def test_a_later_stateful_set_is_not_hidden_by_names_that_we_made_up():
    later = event("ADDED", workload("StatefulSet", replicas=2))
    found = owners(workload("Deployment", replicas=1), later)
    assert found == ["ReplicaSet", "StatefulSet", "StatefulSet"]


def test_sets_that_cannot_be_told_apart_are_named():
    daemons = [
        custom(kind, "apps.kruise.io", template=sized(1)) for kind in ("DaemonSet", "BroadcastJob")
    ]
    assert "cannot be told from those of DaemonSet" in skipped(*daemons)["BroadcastJob"]
    twice = custom("Job", "batch.volcano.sh", tasks=[{"name": "a", "template": sized(1)}] * 2)
    assert skipped(twice) == {"Job": "two of its sets of pods have the name x-a"}
