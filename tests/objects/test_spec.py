import pytest

from corefit.errors import InputError
from corefit.objects.demand import Demand, Need
from tests.objects.written import container, pod, read, sidecar

GIB = 1 << 30


def spec(**fields):
    return read(pod(**fields)).spec


def cpu(name, count, make=container):
    return make(name, {"cpu": count})


def whole(name, cpus, make=container, **more):
    return make(name, limits={"cpu": cpus, "memory": "1Gi", **more})


@pytest.mark.parametrize(
    ("inits", "millicpus"),
    [
        ([], 3000),
        ([cpu("i", 2), cpu("j", 2)], 3000),
        ([cpu("i", 5), cpu("j", 4)], 5000),
        ([cpu("s", 1, sidecar)], 4000),
        ([cpu("s", 1, sidecar), cpu("i", 5)], 6000),
        ([cpu("i", 5), cpu("s", 1, sidecar)], 5000),
    ],
)
def test_an_init_container_runs_beside_the_sidecars_before_it(inits, millicpus):
    found = spec(initContainers=inits, containers=[cpu("a", 1), cpu("b", 2)])
    assert found.requests == {"cpu": millicpus}


def test_each_resource_has_its_own_peak_and_overhead_comes_on_top():
    found = spec(
        initContainers=[container("i", {"cpu": 1, "memory": "2Gi"})],
        containers=[container("a", {"cpu": 2}, {"cpu": 4, "memory": "1Gi", "a.io/gpu": 1})],
        overhead={"cpu": "250m"},
    )
    assert found.requests == {"cpu": 2250, "memory": 2 * GIB, "a.io/gpu": 1}


def test_bytes_are_rounded_once_they_are_summed():
    halves = [container(name, {"memory": "1500m"}) for name in "ab"]
    assert spec(containers=halves).requests == {"memory": 3}


@pytest.mark.parametrize(
    ("resources", "requests"),
    [
        ({"requests": {"cpu": 3}}, {"cpu": 3000}),
        ({"limits": {"cpu": 3, "memory": "1Gi"}}, {"cpu": 1000, "memory": GIB}),
        ({"requests": {"cpu": 2}, "limits": {"cpu": 3}}, {"cpu": 2000}),
    ],
)
def test_pod_level_resources(resources, requests):
    assert spec(resources=resources, containers=[cpu("a", 1)]).requests == requests


def test_scores_stand_in_for_missing_requests_but_not_for_zero():
    found = spec(containers=[container("a"), container("b", {"cpu": 0, "memory": 0})])
    assert found.scored_requests == {"cpu": 100, "memory": 200 << 20}


def test_whole_cpus_in_a_guaranteed_pod_are_pinned():
    found = spec(
        initContainers=[whole("i", 1), whole("s", "2000m", sidecar)],
        containers=[whole("a", 1.5, **{"a.io/gpu": 1})],
    )
    memory = (("memory", GIB),)
    assert found.demand.containers == (
        Need("i", "init", 1, memory),
        Need("s", "sidecar", 2, memory),
        Need("a", "app", 0, memory, (("a.io/gpu", 1),)),
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"containers": [container(limits={"cpu": 2})]},
        {"containers": [container("a", {"cpu": 1}, {"cpu": 2, "memory": "1Gi"})]},
        {"containers": [container("a", {"cpu": 0}, {"cpu": 2, "memory": "1Gi"})]},
        {"containers": [whole("a", 2)], "initContainers": [container("i")]},
        {"containers": [whole("a", 2)], "resources": {"limits": {"cpu": 2, "memory": "1Gi"}}},
    ],
)
def test_other_pods_are_not(fields):
    demand = spec(**fields).demand
    assert demand in (None, Demand((Need("a"),), pod_level=True))


def test_host_ports_are_those_of_what_keeps_running():
    def ports(number):
        return [{"containerPort": number}]

    fields = {
        "initContainers": [container("i", ports=ports(1)), sidecar("s", ports=ports(2))],
        "containers": [container("a", ports=[{"containerPort": 3, "protocol": "UDP"}])],
    }
    assert spec(**fields).host_ports == ()
    assert spec(**fields, hostNetwork=True).host_ports == (
        ("TCP", 2, "0.0.0.0"),
        ("UDP", 3, "0.0.0.0"),
    )


def test_pods_that_differ_in_nothing_that_matters_share_a_spec():
    other = {"containers": [container(env=[{"name": "A"}])], "volumes": [{"name": "v"}]}
    assert spec() is spec(nodeName="a", dnsPolicy="None", **other)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"containers": []}, "spec.containers: a pod needs at least one"),
        ({"initContainers": [container()]}, "two containers have the same name"),
        (
            {"initContainers": [container("i", {"cpu": 2}, {"cpu": "1500m"})]},
            r"spec.initContainers\[0\].resources.requests.cpu: 2 is above the limit of 1500m; ",
        ),
        (
            {"containers": [cpu("a", 1), cpu("b", 2)], "resources": {"requests": {"cpu": 2}}},
            "spec.resources.requests.cpu: 2 is below the 3 that the containers ask for",
        ),
        ({"overhead": {"cpu": "lots"}}, "spec.overhead.cpu: 'lots' is not a quantity"),
        ({"containers": [cpu("a", True)]}, r"spec.containers\[0\].resources.requests\[cpu\]: "),
    ],
)
def test_what_the_api_server_would_refuse(fields, message):
    with pytest.raises(InputError, match=message):
        spec(**fields)
