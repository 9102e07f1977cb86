"""A node of two NUMA nodes with eight CPUs and four GPUs each, and pods for it."""

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Refusal
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.hardware import synthetic
from corefit.hardware.devices import attached
from corefit.hardware.machine import Device
from corefit.objects.demand import Demand, Need

GPU = "nvidia.com/gpu"


def gpu_machine(line="package:2 numa:1 l3:2 core:4 pu:1", each=4, resources=(GPU,)):
    machine = synthetic.parse(line)
    nodes = [node.id for node in machine.numa for _ in range(each)]
    return attached(
        machine,
        [Device(r, 1 << node, True, f"gpu{n}") for r in resources for n, node in enumerate(nodes)],
    )


def gpu_node(topology_policy, machine=None, **settings):
    chosen = Settings(topology_policy=topology_policy, **{"reserved_cpus": 1} | settings)
    return Ledger.empty(policy_for(machine or gpu_machine(), chosen))


def job(gpus, cpus=0, require=None):
    return Demand((Need("app", "app", cpus, (), ((GPU, gpus),) if gpus else ()),), require)


def admit(ledger, name, demand):
    offer = ledger.offer(demand)
    assert not isinstance(offer, Refusal), offer
    ledger = ledger.commit(name, offer)
    ledger.validate()
    return ledger
