import pytest

from corefit.controllers.control_plane import simulate
from tests.objects.written import (
    custom,
    events,
    new_pods,
    node,
    owned,
    pod,
    sized,
    skipped,
    thing,
    workload,
)


def hook(when):
    return {"labels": {"app": "web"}, "annotations": {"helm.sh/hook": when}}


@pytest.mark.parametrize(
    "item",
    [
        custom("Flock", "a.io", template=sized(1)),
        custom("Flock", "a.io", nests=[{"resources": {"limits": {"a.io/gpu": 1}}}]),
        custom("Flock", "a.io", driver={"cores": 1, "memory": "1g"}),
        custom("Flock", "a.io", replicas=3),
        custom("Service", "serving.knative.dev", template=sized(1)),
        custom("SparkApplication", "sparkoperator.k8s.io", driver={"cores": 1, "memory": "1g"}),
        workload("Deployment") | {"apiVersion": "apps.k8s.io/v1"},
        custom("postgresql", "acid.zalan.do", numberOfInstances=3),
        custom("RedisFailover", "databases.spotahome.com", redis={"replicas": 3}),
        custom("Flock", "a.io", image="bird"),
        custom("Flock", "a.io", resources={"cpu": 8}),
        custom("InferenceService", "serving.kserve.io"),
        custom("VerticalPodAutoscaler", "autoscaling.k8s.io"),
        thing("HorizontalPodAutoscaler", "a", spec={"scaleTargetRef": {"name": "absent"}}),
        custom("NodePool", "karpenter.sh"),
        custom("HelmRelease", "helm.toolkit.fluxcd.io"),
        workload("Job", suspend=True),
        workload("CronJob", suspend=True),
        workload("Job", metadata=hook("pre-delete")),
        pod(metadata=hook("test")),
    ],
    ids=lambda item: item["kind"],
)
def test_what_might_run_pods_is_named(item):
    assert (list(skipped(item)), new_pods(item)) == ([item["kind"]], {})
    assert item["kind"] in simulate(events(item)).notes[0]


@pytest.mark.parametrize(
    "item",
    [
        thing("ConfigMap", "a", data={"containers": "x", "cpu": "1", "memory": "1"}),
        custom("CustomResourceDefinition", "apiextensions.k8s.io", schema=sized(1)),
        custom("KafkaTopic", "kafka.strimzi.io", partitions=1, replicas=3),
        custom(
            "DataVolume", "cdi.kubevirt.io", pvc={"resources": {"requests": {"storage": "1Gi"}}}
        ),
        custom("VerticalPodAutoscaler", "autoscaling.k8s.io", updatePolicy={"updateMode": "Off"}),
        custom("Certificate", "cert-manager.io", privateKey={"size": 2048}),
        custom("ClusterPolicy", "kyverno.io", pattern=sized(1)),
        custom("Certificate", "cert-manager.io", metadata={"labels": {"version": 1.2}}),
        workload(
            "Job", suspend=True, status={"conditions": [{"type": "Failed", "status": "True"}]}
        ),
    ],
    ids=lambda item: item["kind"],
)
def test_the_rest_is_not(item):
    assert skipped(item) == {}


def test_a_stored_object_is_counted_through_its_pods():
    item = custom("Flock", "a.io", metadata={"uid": "1"}, template=sized(1))
    assert skipped(item, owned("x-0", "Flock", "x")) == {}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet"])
def test_a_hook_is_no_replica(kind):
    assert list(new_pods(workload(kind), pod("check", hook("test")))) == ["web-0"]
    assert list(new_pods(workload(kind), pod("check", hook("post-install,test")))) == [
        "web-0",
        "check",
    ]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_nor_is_any_other_pod_that_only_shares_the_labels(kind):
    labels = {"labels": {"app": "web"}}
    assert "web-0" in new_pods(workload(kind), pod("client", labels))
    assert "web-0" in new_pods(
        workload(kind, metadata={"uid": "1"}), pod("debug", labels | {"uid": "2"})
    )


def test_a_manifest_that_may_lack_its_namespace_gets_a_note():
    stored = workload("Deployment", metadata={"uid": "1", "namespace": "prod"})
    assert "give -n prod" in simulate(events(stored, workload("Deployment"))).notes[0]


def test_a_kind_with_the_name_of_one_of_kubernetes_does_not_hide_it():
    items = workload("StatefulSet", "x"), custom("StatefulSet", "apps.kruise.io", template=sized(1))
    assert (list(new_pods(*items)), list(skipped(*items))) == (["x-0"], ["StatefulSet"])


def test_a_daemon_set_that_suits_no_node_gets_a_note():
    for disk, count in ("ssd", 0), ("sdd", 1):
        daemon = workload("DaemonSet", pod_spec={"nodeSelector": {"disk": disk}})
        notes = simulate(events(node("a", {"disk": "ssd"}), daemon)).notes
        assert ["would run on no node" in each for each in notes] == [True] * count
