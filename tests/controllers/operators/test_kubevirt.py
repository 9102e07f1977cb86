import pytest

from tests.objects.written import custom, new_pods, node, owned, skipped

MI = 1 << 20
QUIET = {"autoattachSerialConsole": False}
DEDICATED = {"cores": 4, "dedicatedCpuPlacement": True}
EVEN = {"annotations": {"alpha.kubevirt.io/EmulatorThreadCompleteToEvenParity": ""}}


def launcher(*beside, metadata=None, **domain):
    domain = {"memory": {"guest": "4Gi"}, "devices": QUIET} | domain
    item = custom("VirtualMachineInstance", "kubevirt.io", "x", metadata, domain=domain)
    return new_pods(item, *beside)["virt-launcher-x-0"].spec


@pytest.mark.parametrize(
    ("cpu", "metadata", "millicpus"),
    [
        ({}, None, 100),
        ({"sockets": 2, "cores": 4}, None, 800),
        (DEDICATED, None, 4000),
        (DEDICATED | {"isolateEmulatorThread": True}, None, 5000),
        (DEDICATED | {"isolateEmulatorThread": True}, EVEN, 6000),
    ],
)
def test_cpus(cpu, metadata, millicpus):
    spec = launcher(cpu=cpu, metadata=metadata)
    assert spec.requests["cpu"] == millicpus
    assert bool(spec.demand) == ("dedicatedCpuPlacement" in cpu)


def test_the_overhead_stays_in_ordinary_memory_when_the_guest_has_huge_pages():
    overhead = (8 + 248 + 4 * 8 + 32 + 100) * MI
    assert launcher(cpu=DEDICATED).requests["memory"] == 4096 * MI + overhead
    paged = launcher(cpu=DEDICATED, memory={"guest": "4Gi", "hugepages": {"pageSize": "1Gi"}})
    assert (paged.requests["memory"], paged.requests["hugepages-1Gi"]) == (overhead, 4096 * MI)


def test_the_console_sidecar_and_gpus_leave_it_pinned():
    spec = launcher(cpu=DEDICATED, devices={"gpus": [{"deviceName": "a.io/gpu"}] * 2})
    assert (spec.requests["cpu"], spec.requests["a.io/gpu"], spec.demand.pinned) == (4015, 2, True)


def test_it_asks_for_kubevirts_nodes_only_where_there_are_some():
    label = {"kubevirt.io/schedulable": "true"}
    assert (launcher(node("a")).node_selector, launcher(node("a", label)).node_selector) == (
        {},
        label,
    )


def machine(**spec):
    return custom("VirtualMachine", "kubevirt.io", template={"spec": {"domain": {}}}, **spec)


def test_a_machine_runs_one_pod_unless_it_is_stopped():
    assert len(new_pods(machine(runStrategy="Always"))) == 1
    assert skipped(machine(running=False)) == {"VirtualMachine": "it is stopped"}
    owners = [{"kind": "VirtualMachine", "name": "x", "controller": True}]
    instance = custom(
        "VirtualMachineInstance", "kubevirt.io", "x", {"ownerReferences": owners}, domain={}
    )
    assert len(new_pods(machine(running=True), instance)) == 1
    pod = owned("virt-launcher-x-k7", "VirtualMachineInstance", "x", {"vm.kubevirt.io/name": "x"})
    assert not new_pods(machine(running=True), instance, pod)


def test_an_instance_type_gives_the_size():
    item = machine(running=True, instancetype={"name": "cx"})
    size = custom(
        "VirtualMachineClusterInstancetype",
        "instancetype.kubevirt.io",
        "cx",
        cpu={"guest": 8, "dedicatedCPUPlacement": True},
        memory={"guest": "1Gi"},
    )
    assert new_pods(item, size)["virt-launcher-x-0"].spec.requests["cpu"] == 8015
    assert "cx, which is not in the input" in skipped(item)["VirtualMachine"]
