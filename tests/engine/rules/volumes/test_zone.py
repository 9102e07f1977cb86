import pytest

from corefit.objects.node import ZONE
from tests.engine.storage import Site, claim, node, pod, volume

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
DB = pod("db", "data")


@pytest.mark.parametrize(
    ("labels", "feasible"),
    [
        ({ZONE: "1"}, "a c"),
        ({ZONE: "2"}, "c"),
        ({OLD_ZONE: "1__2"}, "a b c"),
        ({ZONE: "2__"}, "a b c"),
        ({"topology.kubernetes.io/region": "east"}, "c"),
    ],
)
def test_zone_labels(labels, feasible):
    site = Site(node("a", {ZONE: "1"}), node("b", {OLD_ZONE: "2"}), node("c"))
    site.put(volume("x", labels=labels), claim("data", bound_to="x"))
    assert site.feasible(DB) == feasible


def test_a_pod_waits_for_its_own_volume():
    site = Site(claim("data", bound_to="x"))
    assert site.why_not(DB) == 'persistentvolume "x" not found'
    assert not site.wakes(DB, put=[volume("y")])
    assert site.wakes(DB, put=[volume("x")])
