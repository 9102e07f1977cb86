"""Claims in a plan, as their controller would treat them."""

import json

from corefit.engine import Profile
from corefit.objects.manifests import events_in
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Planner
from corefit.planner.results import claims_of
from corefit.planner.scenario import compose
from lab import dra
from lab.dra import exact, gpus, resource_slice
from tests.engine.dra import allocated
from tests.scheduler.objects import WIDGET, node, pod

TEMPLATE = dra.template("default/gpu", exact())
HELD = allocated(dra.claim("default/held", exact()), "a", "gpu-0", users=["x", "y"])
WAITING = pod("p", resourceClaims=dra.uses(TEMPLATE))


def running(name):
    return pod(name, metadata={"uid": name}, nodeName="a", resourceClaims=dra.uses(HELD))


def scenario(*items):
    items = [node("a"), dra.device_class(), resource_slice("a", gpus(1)), TEMPLATE, *items]
    return compose(list(events_in(json.dumps(items).encode(), "input")), [], Profile())


def last_outcome(*items):
    return Planner(SimulatedCluster(scenario(*items))).run()[-1]


def test_a_claims_devices_are_freed_when_its_last_user_goes():
    start = HELD, running("x"), running("y"), WAITING
    x_goes, y_goes = ({"type": "DELETED", "object": running(name)} for name in "xy")
    assert not last_outcome(*start, x_goes).placed
    assert claims_of(last_outcome(*start, x_goes, y_goes).decision) == {
        "gpu": [{"request": "a", "driver": dra.DRIVER, "pool": "a", "device": "gpu-0"}]
    }


def test_an_idle_claim_on_a_lost_node_is_allocated_afresh():
    stale = allocated(dra.claim("default/stale", exact()), "gone", "gpu-0")
    outcome = last_outcome(stale, pod("p", resourceClaims=dra.uses(stale)))
    assert claims_of(outcome.decision)["stale"][0]["pool"] == "a"


def test_missing_claims_and_a_device_held_twice_are_named():
    assert not scenario(HELD, running("x")).notes
    assert "running pod default/x count as free" in scenario(running("x")).notes[0]
    twin = allocated(dra.claim("default/twin", exact()), "a", "gpu-0")
    assert "held by both default/held and default/twin" in scenario(HELD, twin).notes[0]


def test_a_running_pod_whose_claim_for_extended_resources_is_missing_is_named():
    def notes(resource):
        served = dra.device_class("served", extendedResourceName=resource)
        return scenario(served, pod("x", limits={resource: "1"}, nodeName="a")).notes

    assert "running pod default/x count as free" in notes("example.com/gpu")[0]
    assert not notes(WIDGET)  # The node has a device plugin for this one.
