"""A bind that waits to be sent is judged again by what has happened to its node since."""

import pytest

from corefit.allocator.offer import Grant, Offer
from corefit.hardware import cpuset
from lab.dra import device_class, gpus, resource_slice
from tests.engine import dra, storage
from tests.engine.making import decide, engine_of, ledger, node, pinned, pod


def committed(engine, pending):
    engine.commit(bind := decide(engine, pending))
    assert not engine.objection(bind)
    return bind


def test_another_pod_has_taken_the_host_port():
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    engine = engine_of(node("a"))
    bind = committed(engine, pod("ours", container=port))
    engine.put(pod("theirs", on="a", container=port))
    assert "no longer takes the pod" in engine.objection(bind)


@pytest.mark.parametrize("policy", ["kubelet", "cachefit"])
@pytest.mark.parametrize(("taken", "objects"), [("4,8,12", True), ("1-7", False)])
def test_a_requirement_must_still_be_met_on_whichever_cpus(policy, taken, objects):
    engine, empty = engine_of(node("a")), ledger(policy)
    engine.set_ledger("a", empty)
    engine.put(pinned("first", 3, on="a"))
    bind = committed(engine, pinned("ours", 4, "l3"))
    engine.delete("Pod", "default/first")
    offer = Offer(empty.room, (Grant("main", "app", cpuset.parse(taken)),))
    engine.set_ledger("a", empty.commit("default/theirs", offer))
    assert ("corefit.dev/require" in engine.objection(bind)) == objects


def test_a_requirement_needs_the_topology_to_be_known_still():
    engine = engine_of(node("a"))
    engine.set_ledger("a", ledger())
    bind = committed(engine, pinned("ours", 4, "l3"))
    engine.set_ledger("a", None)
    assert engine.objection(bind)


def test_what_a_pod_has_reserved_is_not_held_against_it():
    served = device_class(extendedResourceName="example.com/gpu")
    engine = dra.engine_with(served, resource_slice("a", gpus(1)))
    for each in (storage.storage_class(), storage.volume("v", on="a"), storage.claim("data")):
        engine.put(storage.read(each))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    wanting = {"resources": {"limits": {"example.com/gpu": 1}}}
    bind = committed(engine, pod("ours", container=wanting, volumes=volumes))
    engine.put(pod("theirs", on="a"))
    assert (len(bind.reservations), engine.objection(bind)) == (2, "")
