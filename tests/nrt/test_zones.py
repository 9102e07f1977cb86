import pytest

from corefit.errors import InputError
from corefit.hardware.cpuset import show
from corefit.nrt.read import ledger_of, machine_of
from tests.nrt.samples import GIB, encoded, exporter, nfd, nri_plugins

CPUS = {"cpu": (8, 8, 8)}


def free_by_node(ledger):
    return [(node.cpus & ledger.free).bit_count() for node in ledger.policy.machine.numa]


def test_counts_give_a_ledger_but_no_machine():
    ledger = ledger_of(encoded(nfd()))
    ledger.validate()
    assert free_by_node(ledger) == [2, 6]
    assert ledger.policy.reserved.bit_count() == 2
    assert ledger.assumptions
    assert not ledger.policy.names_cpus
    with pytest.raises(InputError, match="does not name all of the node's CPUs"):
        machine_of(encoded(nfd()))


@pytest.mark.parametrize(
    ("older", "policy", "scope"),
    [
        ("SingleNUMANodePodLevel", "single-numa-node", "pod"),
        ("RestrictedContainerLevel", "restricted", "container"),
        ("BestEffort", "best-effort", "container"),
        ("None", "none", "container"),
    ],
)
def test_the_older_policy_field(older, policy, scope):
    settings = ledger_of(encoded(nfd(older))).policy.settings
    assert (settings.topology_policy, settings.topology_scope) == (policy, scope)


def test_like_nodes_share_a_policy():
    one = exporter({"cpu": (8, 7, 7), "memory": (9 * GIB, 8 * GIB - 4096, GIB)})
    other = exporter({"cpu": (8, 7, 2), "memory": (9 * GIB - 4096, 8 * GIB - 8192, 0)})
    assert ledger_of(encoded(one)).policy is ledger_of(encoded(other)).policy


def test_no_allocatable_cpus_means_that_nothing_is_pinned():
    for zone in {"cpu": (8, 0, 0)}, {"example.com/nic": (1, 1, 1)}:
        assert ledger_of(encoded(exporter(zone, zone))).policy.settings.cpu_policy == "none"


def test_a_tree_that_names_its_cpus_is_a_machine():
    machine, ledger = machine_of(encoded(nri_plugins())), ledger_of(encoded(nri_plugins()))
    assert [(node.id, show(node.cpus)) for node in machine.numa] == [(0, "0-7"), (1, "8-15")]
    assert [show(socket.cpus) for socket in machine.sockets] == ["0-7", "8-15"]
    assert [show(cache.cpus) for cache in machine.l3] == ["0-3", "4-7"]
    assert "taken for a core" in machine.assumptions[0]
    assert show(ledger.free) == "1-14"
    assert ledger.policy.names_cpus


def test_a_tree_does_not_name_cpus_that_are_held():
    ledger = ledger_of(encoded(nri_plugins(shared="8-9")))
    assert free_by_node(ledger) == [7, 2]
    assert len(ledger.policy.machine.l3) == 2
    assert not ledger.policy.names_cpus


@pytest.mark.parametrize(
    "zones",
    [[], [{"name": "default[0]", "type": "balloon"}], [{"name": "node-0", "type": "Node"}], None],
)
def test_an_object_may_say_nothing_usable(zones):
    assert ledger_of(encoded(exporter() | {"zones": zones})) is None


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (exporter({"cpu": (8, 8, "many")}), "zone node-0: cpu: 'many' is not a quantity"),
        (exporter({"cpu": (8, 8, -1)}), "is negative"),
        (exporter({"cpu": ("1E", 8, 8)}), "limit of 8,192 CPUs"),
        (exporter(CPUS, policy="strict"), "'strict' is not a topology manager policy"),
        (exporter(CPUS, scope="node"), "'node' is not a topology manager scope"),
        (exporter() | {"zones": exporter(CPUS)["zones"] * 2}, "'node-0' appears twice"),
        (exporter() | {"zones": "none"}, "zones"),
        (nri_plugins(shared="9-8"), "zone socket #1: shared cpuset"),
        (nri_plugins(shared="1-7"), "CPU 1 is in two"),
    ],
)
def test_malformed_objects_are_refused(item, message):
    with pytest.raises(InputError, match=message):
        ledger_of(encoded(item))
