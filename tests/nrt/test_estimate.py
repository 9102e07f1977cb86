import pytest

from corefit.allocator.offer import Refusal
from corefit.nrt.read import ledger_of
from tests.nrt.samples import GIB, container, encoded, exporter, nfd, nri_plugins, pod

NIC = {"example.com/nic": 1}
FOUR_AND_SIX = {"cpu": (8, 8, 4)}, {"cpu": (8, 8, 6)}


def nodes(report, *containers, **more):
    """The NUMA nodes of each container, or the reason for a refusal."""
    ledger = ledger_of(encoded(report))
    answer = ledger.offer(pod("p", *containers, **more).spec.demand)
    if isinstance(answer, Refusal):
        return answer.reason
    ledger.commit("default/p", answer).validate()
    assert not answer.warnings
    return [
        {node.id for node in ledger.policy.machine.numa if node.cpus & grant.cpus}
        | {node for block in grant.blocks for node in block.nodes}
        for grant in answer.grants
    ]


def test_each_container_takes_the_lowest_node_that_fits():
    report = exporter(*FOUR_AND_SIX)
    assert nodes(report, 4) == [{0}]
    assert nodes(report, 3, 3, 3) == [{0}, {1}, {1}]
    assert nodes(report, 7) == "TopologyAffinityError"
    assert nodes(report, "7500m") == []


def test_pod_scope_keeps_containers_together():
    report = exporter(*FOUR_AND_SIX, scope="pod")
    assert nodes(report, 3, 3) == [{1}, {1}]
    assert nodes(report, 4, 4) == "TopologyAffinityError"


def test_containers_stay_with_the_cpus_of_init_containers():
    report = exporter(*FOUR_AND_SIX)
    assert nodes(report, 2, init=[6]) == [{1}, {1}]
    assert nodes(report, 6, init=[2]) == "TopologyAffinityError"


def test_devices_are_aligned_with_cpus():
    assert nodes(nfd(), container("c", 2, **NIC)) == [{0}]
    assert nodes(nfd(), container("c", 4, **NIC)) == "TopologyAffinityError"
    assert nodes(nfd(), container("c", "100m", **{"example.com/nic": 2})) == "TopologyAffinityError"
    assert nodes(nfd(), container("c", 4, **{"example.com/unlisted": 1})) == [{1}]


def test_memory_is_aligned_to_the_byte():
    report = exporter(
        *({"cpu": (8, 8, 8), "memory": (9 * GIB, 8 * GIB - 5, n)} for n in (GIB - 1, GIB))
    )
    assert nodes(report, 2) == [{1}]
    assert nodes(report, 2, 2) == "TopologyAffinityError"


@pytest.mark.parametrize(
    ("policy", "seven"),
    [("none", [{0, 1}]), ("best-effort", [{0, 1}]), ("restricted", "TopologyAffinityError")],
)
def test_other_policies_are_the_kubelets(policy, seven):
    report = exporter(*FOUR_AND_SIX, policy=policy)
    assert nodes(report, 7) == seven
    assert len(nodes(report, 1, init=[4])) == 2  # and no warning names invented CPUs


def test_a_requirement_needs_the_report_to_show_it():
    report = exporter(*FOUR_AND_SIX, policy="best-effort")
    assert nodes(report, 6, require="numa") == [{1}]
    assert nodes(report, 7, require="numa") == "RequirementNotMet"
    assert nodes(report, 2, require="l3") == "RequirementNotMet"
    assert nodes(nri_plugins(), 2, require="l3") == [{0}]
    # The second socket's caches are not shown.
    assert nodes(nri_plugins(), 2, 5, require="l3") == "RequirementNotMet"
