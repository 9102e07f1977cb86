import pytest

from tests.engine.storage import Site, claim, pod, read, volume


def gce(name, read_only=False):
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


def rbd(*monitors, **more):
    return {"rbd": {"monitors": monitors, "image": "x", **more}}


EBS = {"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": True}}


@pytest.mark.parametrize(
    ("one", "other", "feasible"),
    [
        (gce("x"), gce("x", read_only=True), "b"),
        (gce("x", read_only=True), gce("x", read_only=True), "a b"),
        (gce("x"), gce("y"), "a b"),
        (EBS, EBS, "b"),
        (rbd("1", "2"), rbd("2", "3", pool="rbd"), "b"),
        (rbd("1"), rbd("2"), "a b"),
    ],
)
def test_a_device_is_shared_only_to_read(one, other, feasible):
    for first, second in ((one, other), (other, one)):
        site = Site()
        assert site.feasible(pod("new", second)) == "a b"
        site.put(pod("old", first, on="a"))
        assert site.feasible(pod("new", second)) == feasible


def test_a_claim_for_one_pod_waits_for_that_pod_alone():
    site = Site(volume("x"), claim("data", bound_to="x", accessModes=["ReadWriteOncePod"]))
    old, new, bystander = pod("old", "data"), pod("new", "data", priority=1), pod("other", on="a")
    assert site.feasible(new) == "a b"
    site.place(old)
    site.put(bystander)
    assert site.why_not(new).startswith("2 node(s) unavailable due to PersistentVolumeClaim")
    [plan] = site.engine.candidates(read(new))
    assert [victim.name for victim in plan.victims] == ["old"]
    assert not site.wakes(new, delete=[bystander])
    assert site.wakes(new, delete=[old])
    assert site.feasible(new) == "a b"
