import pytest

from tests.engine.making import PREFERRED, engine_of, pod, spread

WISH = {"weight": 1, "preference": {"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}}


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": {"nodeAffinity": {PREFERRED: [WISH]}}},
        {"topologySpreadConstraints": [spread("web")]},
    ],
)
def test_a_cluster_may_have_no_nodes_yet(spec):
    engine, pending = engine_of(), pod("p", labels={"app": "web"}, **spec)
    assert engine.schedule(pending).message == "no nodes available to schedule pods"
    assert engine.headroom(pending)[::2] == (0, "no nodes", False)
