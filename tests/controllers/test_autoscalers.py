import pytest

from tests.objects.written import custom, event, new_pods, sized, workload


def scaler(kind="Deployment", name="web", **bounds):
    target = {"kind": kind, "name": name}
    return custom("HorizontalPodAutoscaler", "autoscaling", scaleTargetRef=target, **bounds)


@pytest.mark.parametrize(("replicas", "count"), [(None, 3), (1, 3), (4, 4), (9, 5), (0, 0)])
def test_replicas_are_kept_within_the_bounds(replicas, count):
    items = scaler(minReplicas=3, maxReplicas=5), workload("Deployment", replicas=replicas)
    assert len(new_pods(*items)) == count


def test_only_its_target_is_scaled():
    assert len(new_pods(scaler("StatefulSet", minReplicas=3), workload("Deployment"))) == 1


def test_one_that_comes_later():
    assert len(new_pods(workload("Deployment"), event("ADDED", scaler(minReplicas=3)))) == 3


def test_an_operators_kind():
    rollout = custom("Rollout", "argoproj.io", "web", template=sized(1))
    assert len(new_pods(rollout, scaler("Rollout", minReplicas=3))) == 3


def test_keda_scales_up_from_zero():
    keda = custom("ScaledObject", "keda.sh", scaleTargetRef={"name": "web"}, minReplicaCount=2)
    assert len(new_pods(keda, workload("Deployment", replicas=0))) == 2
