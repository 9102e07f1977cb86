"""The machine has two NUMA nodes, of CPUs 0-7 and 8-15. CPU 0 is reserved."""

from functools import partial

import pytest

from corefit.engine import Preempt, Profile
from lab import dra
from lab.dra import NUMA, PCIE_ROOT, device, exact, gpus, resource_slice
from tests.engine import making
from tests.engine.dra import OWN, allocated, asking, engine_with, outcome

POLICIES = {"cachefit": {}, "kubelet": {"cpu_policy": "static"}}


def cluster(policy, *manifests, nodes="a", **options):
    engine = engine_with(*manifests, nodes=nodes, **options)
    for name in nodes:
        engine.set_ledger(name, making.ledger(policy, **POLICIES[policy]))
    return engine


def pinned(engine, *requests, cpus=4, require=None, **more):
    return asking(
        engine, *requests, make=partial(making.pinned, cpus=cpus, require=require), **more
    )


def numa_of(bind):
    return [{n // 8 for n in range(16) if grant.cpus >> n & 1} for grant in bind.offer.grants]


def warnings(bind):
    return [text for each in bind.reservations for text in each.warnings]


@pytest.mark.parametrize("policy", POLICIES)
def test_devices_follow_the_cpus_unless_the_pod_is_unpinned_or_the_scheduler_is_stock(policy):
    engine = cluster(policy, resource_slice("a", gpus(4)))
    assert numa_of(engine.schedule(pod := pinned(engine, exact(2), cpus=8))) == [{1}]
    assert outcome(engine, pod, commit=False) == "a gpu-2 gpu-3"
    assert outcome(engine, asking(engine, exact(2))) == "a gpu-0 gpu-1"
    stock = cluster(policy, resource_slice("a", gpus(4)), profile=Profile(stock=True))
    bind = stock.schedule(pinned(stock, exact(), cpus=8))
    assert warnings(bind) == ["device gpu-0 is on NUMA node 0, away from its CPUs"]
    assert bind.reservations[0].is_far


@pytest.mark.parametrize("index", [0, 3])
def test_under_cachefit_the_cpus_follow_the_only_device_and_the_agent_accepts_them(index):
    engine = cluster("cachefit", resource_slice("a", gpus(4)))
    bind = engine.schedule(pinned(engine, exact(1, f"{OWN}.index == {index}")))
    assert (numa_of(bind), warnings(bind)) == ([{index // 2}], [])
    followed = bind.ledger.offer_bound(bind.pod.spec.demand, bind.pod.annotations)
    assert followed.grants == bind.offer.grants


def test_the_cpus_follow_a_claim_that_is_allocated_already():
    for name in "gpu-0", "gpu-1":
        claim = allocated(dra.claim("default/c", exact()), "a", name)
        engine = cluster("cachefit", resource_slice("a", gpus(2)), claim)
        bind = engine.schedule(making.pinned("p", 4, resourceClaims=dra.uses(claim)))
        assert numa_of(bind) == [{int(name[-1])}]


def test_a_node_with_a_device_beside_the_cpus_comes_first_and_require_insists():
    slices = [resource_slice(node, [device("gpu", {NUMA: n})]) for n, node in enumerate("ab")]
    engine = cluster("kubelet", *slices, nodes="ab")
    assert outcome(engine, pinned(engine, exact(), cpus=8)) == "b gpu"
    strict = pinned(engine, exact(), cpus=8, require="numa", name="q")
    assert "could not put the pod's CPUs beside its claimed devices" in outcome(engine, strict)
    assert "gpu is on NUMA node 0" in engine.explain(strict).miss("a").reasons[0].detail
    assert outcome(engine, pinned(engine, exact(), cpus=8, name="q")) == "a gpu"


def test_only_require_overrides_the_order_of_alternatives():
    engine = cluster("kubelet", resource_slice("a", gpus(2)))
    ways = [exact(1, f"{OWN}.index == {index}") for index in (0, 1)]
    assert outcome(engine, pinned(engine, ways, cpus=8), commit=False) == "a gpu-0"
    assert outcome(engine, pinned(engine, ways, cpus=8, require="numa")) == "a gpu-1"


def test_preemption_clears_the_cpus_beside_the_device():
    engine = cluster("cachefit", resource_slice("a", [device("gpu", {NUMA: 1})]))
    making.place(engine, making.pinned("low", 8))
    decision = engine.schedule(pinned(engine, exact(), require="numa", priority=9))
    assert isinstance(decision, Preempt)
    assert [victim.name for victim in decision.candidate.victims] == ["low"]


def test_each_container_has_the_devices_of_its_own_request():
    def container(name, cpus):
        limits = {"cpu": cpus, "memory": "1Gi"}
        return {
            "name": name,
            "resources": {"limits": limits, "claims": [{"name": "p", "request": name}]},
        }

    engine = cluster("kubelet", resource_slice("a", gpus(4)))
    pod = asking(engine, exact(), exact(), containers=[container("a", 8), container("b", 4)])
    assert numa_of(engine.schedule(pod)) == [{1}, {0}]
    assert outcome(engine, pod) == "a gpu-2 gpu-0"


@pytest.mark.parametrize("name", [NUMA, "dra.net/numaNode", "dra.cpu/numaNodeID", "numaNode"])
def test_a_device_is_where_its_pcie_root_is_said_to_be(name):
    def pair(stem, more):
        return [
            device(f"{stem}-{n}", {PCIE_ROOT: f"pci{n}", "kind": stem} | more(n)) for n in (0, 1)
        ]

    devices = pair("gpu", lambda n: {}) + pair("nic", lambda n: {name: n})
    engine = cluster("kubelet", resource_slice("a", devices))
    assert outcome(engine, pinned(engine, exact(1, f"{OWN}.kind == 'gpu'"), cpus=8)) == "a gpu-1"


def test_require_says_when_a_device_names_no_numa_node():
    engine = cluster("cachefit", resource_slice("a", [device("gpu")]))
    bind = engine.schedule(pinned(engine, exact(), require="numa"))
    assert warnings(bind) == [
        "corefit.dev/require is not checked for gpu, which names no NUMA node"
    ]


def test_a_device_on_a_numa_node_that_the_machine_lacks_is_named():
    engine = cluster("cachefit", resource_slice("a", [device("gpu", {NUMA: 3})]))
    assert warnings(engine.schedule(pinned(engine, exact(), require="numa"))) == [
        "device gpu is on NUMA node 3, where the node is not known to have CPUs"
    ]
