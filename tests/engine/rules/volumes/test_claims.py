"""What a commit promises to a pod's claims, and for how long."""

from corefit.engine import Profile
from tests.engine.storage import (
    DRIVER,
    Site,
    claim,
    csi_node,
    pod,
    reference,
    storage_class,
    volume,
)

FIRST, SECOND = pod("first", "one"), pod("second", "two")


def one_volume(**more):
    return Site(storage_class(), volume("only", "b"), claim("one"), claim("two"), **more)


def test_two_pods_never_count_on_one_volume():
    site = one_volume()
    assert site.feasible(FIRST) == site.feasible(SECOND) == "b"
    assert site.place(FIRST) == "b"
    assert site.bindings("first") == {"one": "only"}
    assert site.place(SECOND) is None
    assert site.bindings("second") == {}


def test_deleting_the_pod_frees_its_volume():
    site = one_volume()
    site.place(FIRST)
    assert site.wakes(SECOND, delete=[FIRST])
    assert site.bindings("first") == {}
    assert site.place(SECOND) == "b"


def test_deleting_the_claim_frees_its_volume():
    site = one_volume()
    site.place(FIRST)
    assert site.wakes(SECOND, delete=[claim("one")])
    assert site.place(SECOND) == "b"


def test_a_reservation_outlasts_new_versions_of_the_pod_and_the_volume():
    site = one_volume()
    site.place(FIRST)
    site.put(pod("first", "one", on="b", labels={"new": "label"}), volume("only", "b", size=20))
    assert site.bindings("first") == {"one": "only"}
    assert site.place(SECOND) is None


def test_a_claim_seen_bound_before_its_volume_keeps_it():
    site = one_volume()
    site.place(FIRST)
    assert not site.wakes(SECOND, put=[claim("one", bound_to="only")])
    assert site.bindings("first") == {}
    site.delete(FIRST)
    assert site.place(SECOND) is None


def test_a_binding_is_listed_until_the_claim_is_bound():
    site = one_volume()
    site.place(FIRST)
    site.put(volume("only", "b", claimRef=reference("one")))
    assert site.bindings("first") == {"one": "only"}


def test_pods_that_share_a_claim_share_its_reservation():
    site, sharer = one_volume(), pod("sharer", "one")
    assert site.place(FIRST) == site.place(sharer) == "b"
    site.delete(FIRST)
    assert site.bindings("sharer") == {"one": "only"}
    assert site.place(SECOND) is None
    site.delete(sharer)
    assert site.place(SECOND) == "b"


def test_a_volume_is_provisioned_on_one_node():
    site, sharer = Site(storage_class(provisioner=DRIVER), claim("one")), pod("sharer", "one")
    assert site.feasible(sharer) == "a b"
    assert site.place(FIRST) == "a"
    assert site.bindings("first") == {"one": None}
    assert site.feasible(sharer) == "a"
    site.delete(FIRST)
    assert site.feasible(sharer) == "a b"


def test_a_claim_that_is_being_provisioned_is_still_waited_for():
    site = Site(storage_class(provisioner=DRIVER), claim("one", node="b"), volume("free", "b"))
    assert site.place(FIRST) == "b"
    assert site.bindings("first") == {"one": None}


def test_a_reserved_volume_counts_against_its_driver():
    source = {"driver": DRIVER, "volumeHandle": "x"}
    site = one_volume()
    site.put(volume("only", "b", csi=source), csi_node("b", 1))
    site.put(
        volume("other", "b", csi=source | {"volumeHandle": "y"}), claim("two", bound_to="other")
    )
    site.place(FIRST)
    assert "1 node(s) exceed max volume count" in site.why_not(SECOND)


def test_nothing_is_reserved_without_the_plugin():
    site = one_volume(profile=Profile(unfiltered=frozenset(["VolumeBinding"])))
    assert site.place(FIRST) == "a"
    assert site.bindings("first") == {}
