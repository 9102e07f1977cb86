import pytest

from tests.objects.written import custom, new_pods, sized, skipped

GROUP = {"groupName": "g", "template": sized(1)}
GROUPS = [GROUP | {"replicas": 2}]


def ray(metadata=None, **spec):
    return custom(
        "RayCluster", "ray.io", "x", metadata, headGroupSpec={"template": sized(1)}, **spec
    )


def postgres(**spec):
    return custom("Cluster", "postgresql.cnpg.io", **spec)


def elastic(*node_sets):
    return custom("Elasticsearch", "elasticsearch.k8s.elastic.co", nodeSets=node_sets)


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (ray(workerGroupSpec=GROUPS), "workerGroupSpec is not read; did you mean workerGroupSpecs"),
        (ray(workers=GROUPS), "spec.workers is not read, though it holds a pod template"),
        (ray(workerGroupSpecs=[GROUP]), "it states no spec.workerGroupSpecs[0].replicas"),
        (postgres(replicas=3), "spec.replicas is not read; did you mean spec.instances?"),
        (postgres(instances=3, resource={"limits": {"cpu": 4}}), "did you mean resources?"),
        (
            custom("CloneSet", "apps.kruise.io", template=sized(1) | {"replicas": 3}),
            "spec.replicas?",
        ),
        (elastic({"name": "a"}), "it states no spec.nodeSets[0].count"),
        (elastic(), "it has no nodeSets"),
    ],
)
def test_a_slip_that_costs_pods_is_named(manifest, reason):
    assert reason in skipped(manifest)[manifest["kind"]]


def test_the_rest_of_the_object_is_planned():
    assert list(new_pods(ray(workerGroupSpec=GROUPS))) == ["x-head-0"]


def test_what_is_meant_or_already_stored_gets_no_word():
    assert not skipped(ray(workerGroupSpecs=[GROUP | {"minReplicas": 0}], rayVersion="2.9"))
    assert not skipped(ray({"uid": "u"}, workerGroupSpecs=[GROUP], workers=GROUPS))
