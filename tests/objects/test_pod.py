import pytest

from corefit.errors import InputError
from corefit.objects.pod import REQUIRE
from tests.objects.written import container, owned, pod, read


def test_what_is_kept():
    metadata = {"namespace": "shop", "annotations": {REQUIRE: "l3", "other": "dropped"}}
    status = {"phase": "Succeeded", "startTime": "2025-01-01T00:00:00Z"}
    found = read(pod("web", metadata, status, nodeName="a"))
    assert (found.key, found.name, found.node, found.finished) == ("shop/web", "web", "a", True)
    assert (found.annotations, found.spec.demand.require) == ({REQUIRE: "l3"}, "l3")


def test_an_unknown_requirement_is_refused_unless_the_pod_already_runs():
    metadata = {"annotations": {REQUIRE: "L3"}}
    assert read(pod("web", metadata, nodeName="a")).spec.require is None
    with pytest.raises(InputError, match=r"annotations\[corefit.dev/require\]: 'L3' is not one"):
        read(pod("web", metadata))


def test_daemons_and_static_pods_are_tied_to_their_node():
    tied = [read(owned("a", kind, "x")).tied_to_node for kind in ("DaemonSet", "Node", "Job")]
    assert tied == [True, True, False]


@pytest.mark.parametrize(
    ("wanted", "reason", "counted"),
    [(1, "Deferred", 2000), (3, "Deferred", 3000), (3, "Infeasible", 2000)],
)
def test_a_resize_counts_for_the_larger_size_unless_it_cannot_happen(wanted, reason, counted):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": 2}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    found = read(pod(status=status, containers=[container("main", {"cpu": wanted})]))
    assert found.spec.requests == {"cpu": counted}
    whole = {"resources": {"requests": {"cpu": 2}}, "conditions": status["conditions"]}
    found = read(
        pod(status=whole, containers=[{"name": "a"}], resources={"requests": {"cpu": wanted}})
    )
    assert found.spec.requests == {"cpu": counted}
