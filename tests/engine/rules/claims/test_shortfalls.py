import pytest

from lab import dra
from lab.dra import exact, gpus, resource_slice
from tests.engine.dra import OWN, allocated, asking, engine_with, outcome

MATCH = {"constraints": [{"matchAttribute": dra.NUMA}]}
HELD = "gpu-0 is held by claim default/idle; gpu-1 is held by pod default/first"


@pytest.mark.parametrize(
    ("requests", "more", "detail"),
    [
        ([exact(9)], {}, "a: needs 9, and the node's ResourceSlices list 6; " + HELD),
        (
            [exact(1, f"{OWN}.index > 7")],
            {},
            f"a: needs 1, and 0 of 6 pass selector #0 ({OWN}.index > 7)",
        ),
        (
            [exact(1, f"{OWN}.index < 2")],
            {},
            "a: needs 1, and 0 of the 2 that match are free; " + HELD,
        ),
        (
            [exact(1, f"{OWN}.index == 5")],
            {},
            "a: needs 1, and does not tolerate the taint worn on 1 of 1",
        ),
        (
            [exact(3)],
            MATCH,
            f"a: needs 3, and 3 of the 6 that match are free, but too few given "
            f"matchAttribute {dra.NUMA}; " + HELD,
        ),
        (
            [exact(2), exact(2)],
            {},
            "b: needs 2, and 3 of the 6 that match are free, but too few given "
            "the earlier requests; " + HELD,
        ),
    ],
    ids=["listed", "selector", "held", "taint", "constraint", "earlier"],
)
def test_an_explanation_names_the_request_and_what_stops_it(requests, more, detail):
    devices = gpus(6)
    devices[5]["taints"] = [{"key": "worn", "effect": "NoSchedule"}]
    idle = allocated(dra.claim("default/idle", exact()), "a", "gpu-0")
    engine = engine_with(resource_slice("a", devices), idle)
    outcome(engine, asking(engine, exact(), name="first"))
    (reason,) = engine.explain(asking(engine, *requests, **more)).miss("a").reasons
    assert reason.detail == f"claim p, request {detail}"
