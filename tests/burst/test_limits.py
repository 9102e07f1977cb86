import json

import pytest

from corefit.burst.limits import Limit, read_limits
from tests.burst.pods import UID, pod, resources


@pytest.mark.parametrize(
    ("raw", "limit"),
    [
        (pod({"a": 250, "b": 500}), 750),
        (pod({"a": 250, "b": 0}), None),
        (pod({"s": 100, "a": 250}, sidecars=["s"]), 350),
        (pod({"s": 100, "i": 900, "a": 250}, sidecars=["s"], inits=["i"]), 1000),
        (pod({"i": 900, "s": 100, "a": 250}, sidecars=["s"], inits=["i"]), 900),
        (pod({"i": 0, "a": 250}, inits=["i"]), None),
        (pod({"a": 250}, overhead={"cpu": "50m"}), 300),
        (pod({"a": 250, "b": 0}, resources={"limits": {"cpu": 2}}), 2000),
    ],
    ids=range(8),
)
def test_the_pods_limit_is_the_kubelets(raw, limit):
    assert read_limits(raw).limit == (limit and Limit(limit, limit))


def test_a_container_without_a_limit_has_the_pods_or_is_left_out():
    assert [c.name for c in read_limits(pod({"a": 250, "b": 0})).containers] == ["a"]
    grant = read_limits(pod({"a": 250, "b": 0}, resources={"limits": {"cpu": "2"}}))
    assert [c.limit.granted for c in grant.containers] == [250, 2000]


@pytest.mark.parametrize(
    ("conditions", "resizing"),
    [
        ([], True),
        (["PodResizeInProgress"], True),
        (["PodResizePending"], False),
        (["PodResizePending", "PodResizeInProgress"], True),
    ],
)
def test_a_refused_resize_is_not_under_way(conditions, resizing):
    grant = read_limits(pod({"a": 250}, asked={"a": 64_000}, conditions=conditions))
    assert (grant.containers[0].limit.granted, grant.resizing) == (250, resizing)


def test_a_resized_pinned_container_has_the_limit_of_its_request():
    found = json.loads(pod({"pinned": 2000, "helper": 500}, asked={"pinned": 4000}))
    found["status"]["qosClass"] = "Guaranteed"
    assert read_limits(json.dumps(found).encode()).resizing
    found["status"]["containerStatuses"][0]["resources"]["requests"] = {"cpu": "4"}
    limits = read_limits(json.dumps(found).encode())
    assert (limits.limit, limits.resizing) == (Limit(4500, 4500), False)


def test_only_a_mirror_that_the_kubelet_reports_on_names_another_cgroup():
    mirror = json.loads(pod({"a": 250}, annotations={"kubernetes.io/config.mirror": "abc"}))
    assert read_limits(json.dumps(mirror).encode()).cgroup_uid == "abc"
    del mirror["status"]
    assert read_limits(json.dumps(mirror).encode()).cgroup_uid == UID


def echoing(raw, quota, generation=1):
    """As from a kubelet that reports the quota which it finds in the pod's cgroup."""
    found = json.loads(raw)
    found["metadata"]["generation"] = generation
    found["status"] |= {"observedGeneration": 1, "resources": resources(quota)}
    return read_limits(json.dumps(found).encode())


@pytest.mark.parametrize(("spec", "limit"), [({}, 250), ({"resources": resources(400)}, 400)])
def test_a_raised_quota_in_the_pods_status_is_not_its_base(spec, limit):
    grant = echoing(pod({"a": 250}, **spec), 750)
    assert (grant.limit, grant.resizing) == (Limit(limit, limit), False)


@pytest.mark.parametrize(
    ("generation", "conditions"), [(2, []), (1, ["PodResizePending"]), (1, ["PodResizeInProgress"])]
)
def test_a_pods_own_new_limit_counts_only_once_the_kubelet_has_set_it(generation, conditions):
    raw = pod({"a": 250}, conditions=conditions, resources=resources(64_000))
    grant = echoing(raw, 400, generation)
    assert (grant.limit, grant.resizing) == (Limit(400, 64_000), True)
