"""Running pods keep their CPUs."""

import pytest

from corefit.hardware import cpuset
from tests.engine.making import engine_of, ledger, node, read


def running(name, cpu, memory="1Gi", **status):
    container = {"name": "main", "resources": {"limits": {"cpu": cpu, "memory": memory}}}
    return read("Pod", name, spec={"nodeName": "a", "containers": [container]}, status=status)


def with_a_hole(policy):
    """Were y placed afresh, it would take the CPUs that x has left."""
    engine = engine_of(node("a"))
    engine.set_ledger("a", ledger(policy))
    for each in (running("x", 3), running("y", 3)):
        engine.put(each)
    engine.delete("Pod", "default/x")
    return engine


def cpus_of_y(engine):
    return engine.ledger("a").holders["default/y"]


@pytest.mark.parametrize("policy", ["kubelet", "cachefit"])
def test_a_resize_of_memory_alone_moves_no_cpus(policy):
    engine = with_a_hole(policy)
    before = cpus_of_y(engine)
    engine.put(running("y", 3, "2Gi"))
    assert cpus_of_y(engine) == before


@pytest.mark.parametrize(("policy", "grown"), [("kubelet", "4-6"), ("cachefit", "4-7")])
def test_only_cachefit_gives_a_running_pod_more_cpus(policy, grown):
    engine = with_a_hole(policy)
    engine.put(running("y", 4))
    assert cpuset.show(cpus_of_y(engine)) == grown


@pytest.mark.parametrize("reason", ["Infeasible", "Deferred"])
@pytest.mark.parametrize("asked", [1, 4])
def test_a_pod_whose_resize_is_not_granted_is_replayed_at_its_allocated_size(reason, asked):
    had = {"cpu": "2", "memory": "1Gi"}
    status = {"name": "main", "allocatedResources": had, "resources": {"requests": had}}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    engine = engine_of(
        node("a"), running("y", asked, conditions=[pending], containerStatuses=[status])
    )
    engine.set_ledger("a", ledger("kubelet"))
    assert cpus_of_y(engine).bit_count() == 2


def test_a_new_label_does_not_change_the_order_of_replay():
    engine = engine_of(node("a"), first := running("x", 3), running("y", 3))
    engine.put(first.replace(labels={"role": "leader"}))
    engine.set_ledger("a", ledger("kubelet"))
    assert cpuset.show(cpus_of_y(engine)) == "4-6"
