import json

import pytest

from corefit.objects.pod import read_pod
from corefit.objects.unpinned import why_unpinned


def container(name, cpu=None, memory="1Gi", **requests):
    limits = {"cpu": cpu, "memory": memory} if cpu else {}
    limits = {name: size for name, size in limits.items() if size}
    return {"name": name, "resources": {"limits": limits, "requests": requests.get("requests", {})}}


def why(*containers, require=False, **spec):
    metadata = {"name": "p", "annotations": {"corefit.dev/require": "l3"} if require else {}}
    document = {"metadata": metadata, "spec": {"containers": containers, **spec}}
    return why_unpinned(read_pod(json.dumps(document).encode()).spec)


DB = container("db", 4)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (
            why(DB, initContainers=[container("prepare")]),
            "init container prepare has no cpu or memory",
        ),
        (why(DB, container("proxy", 2, requests={"cpu": "100m"})), "cpu: 100m with a limit of 2"),
        (why(container("db", 4, None)), "container db has no memory limit"),
        (why(container("db", 4, requests={"memory": "1Mi"})), "memory: 1Mi with a limit of 1Gi"),
        (why(container("db", "7900m")), "7900m, which is not whole CPUs (ask for 8)"),
        (why(container("db", "7900m"), container("proxy", 1)), "container db is not pinned"),
        (why(DB, resources={"limits": {"cpu": 4, "memory": "1Gi"}}), "sets spec.resources"),
        (why(container("db"), resources={"limits": {"cpu": 4}}), "sets spec.resources"),
        (why(container("web", "500m"), require=True), "so corefit.dev/require does nothing"),
    ],
)
def test_the_container_and_the_change_are_named(said, cause):
    assert cause in said


@pytest.mark.parametrize(
    "said",
    [
        why(DB, container("proxy", "100m"), require=True),
        why(container("web", "500m")),
        why(container("web", 2, requests={"cpu": 1})),
        why(container("web", requests={"cpu": 4})),
        why(container("web")),
    ],
)
def test_a_pod_that_is_pinned_or_never_meant_to_be_is_left_alone(said):
    assert not said
