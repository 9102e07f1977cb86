import pytest

from tests.engine.making import decide
from tests.engine.storage import (
    DRIVER,
    Site,
    attachment,
    capacity,
    claim,
    csi_driver,
    csi_node,
    manifest,
    node,
    pod,
    read,
    reference,
    storage_class,
    volume,
)

DB = pod("db", "data")
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


def test_pods_alike_but_for_their_claims_each_follow_their_own_volume():
    site = Site(volume("x", "a"), volume("y", "b"))
    site.put(claim("data-0", bound_to="y"), claim("data-1", bound_to="x"))
    first, second = (pod(f"db-{n}", f"data-{n}", labels={"app": "db"}) for n in (0, 1))
    assert [site.feasible(each) for each in (first, second, first)] == ["b", "a", "b"]
    assert (site.place(first), site.place(second)) == ("b", "a")


def test_an_ephemeral_claim_must_be_the_pods_own():
    scratch = pod("job", {"ephemeral": {"volumeClaimTemplate": {"spec": {}}}})
    scratch["metadata"]["uid"] = "1"
    site, owned = Site(storage_class(), volume("x", "b")), claim("job-v0")
    assert site.why_not(scratch).startswith("waiting for ephemeral volume controller")
    assert site.wakes(scratch, put=[owned])
    assert site.why_not(scratch).endswith("(pod is not owner)")
    owned["metadata"]["ownerReferences"] = [{"uid": "1", "controller": True}]
    assert site.wakes(scratch, put=[owned])
    assert site.place(scratch) == "b"
    assert site.bindings("job") == {"job-v0": "x"}


def test_a_volume_kept_for_the_claim_beats_a_smaller_one():
    kept = volume("kept", "b", size=99, claimRef=reference("data"))
    site = Site(storage_class(), claim("data"), volume("small", "a b"), kept)
    assert site.feasible(DB) == "b"
    site.place(DB)
    assert site.bindings("db") == {"data": "kept"}


def test_a_node_can_have_two_reasons():
    site = Site(storage_class(), volume("x", "a"), claim("old", bound_to="x"), claim("new"))
    assert site.why_not(pod("db", "old", "new")) == (
        f"1 node(s) didn't match PersistentVolume's node affinity, 2 {NO_VOLUME}"
    )


def test_a_migrated_volume_goes_by_its_drivers_zone_label():
    old = "failure-domain.beta.kubernetes.io/zone"
    ebs = volume("x", "1", key=old, awsElasticBlockStore={"volumeID": "vol-1"})
    notes = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
    site = Site(node("a", {"topology.ebs.csi.aws.com/zone": "1"}), ebs, claim("data", bound_to="x"))
    assert site.feasible(DB) == ""
    assert site.wakes(DB, put=[manifest("CSINode", "a", {"annotations": notes})])
    assert site.feasible(DB) == "a"


def test_a_pod_waits_for_its_class():
    site = Site(claim("data"))
    assert site.why_not(DB) == "pod has unbound immediate PersistentVolumeClaims"
    assert not site.wakes(DB, put=[storage_class("other", DRIVER), volume("x", of="other")])
    assert site.wakes(DB, put=[storage_class(provisioner=DRIVER)])
    assert site.feasible(DB) == "a b"


@pytest.mark.parametrize(
    ("put", "delete", "helps"),
    [
        ([volume("new", "a")], [], True),
        ([volume("new", "a", claimRef=reference("data"))], [], True),
        ([volume("tiny", "a")], [], True),
        ([claim("data", size=1)], [], True),
        ([volume("new", "a", of="other")], [], False),
        ([volume("new", "a", claimRef=reference("other"))], [], False),
        ([volume("tiny", "a", size=1, claimRef=reference("other"))], [], False),
        ([claim("other"), csi_node("a", 9), capacity("a", 99), csi_driver()], [], False),
        ([], [volume("tiny")], False),
        ([], [pod("bystander")], False),
    ],
)
def test_what_wakes_a_pod_that_lacks_a_volume(put, delete, helps):
    site = Site(storage_class(), claim("data"), volume("tiny", "a", size=1))
    site.put(pod("bystander", on="a"))
    assert site.wakes(DB, put, delete) == helps
    assert site.feasible(DB) == ("a" if helps else "")


@pytest.mark.parametrize(
    ("change", "helps"),
    [
        (capacity("a", 10), True),
        (capacity("b", 10), True),
        (csi_driver(reports_capacity=False), True),
        (capacity("a", 4), False),
        (capacity("b", 10, of="other"), False),
    ],
)
def test_what_wakes_a_pod_that_lacks_capacity(change, helps):
    site = Site(storage_class(provisioner=DRIVER), csi_driver(), claim("data"), capacity("a", 5))
    assert site.why_not(DB) == "2 node(s) did not have enough free storage"
    assert site.wakes(DB, put=[change]) == helps
    assert bool(site.feasible(DB)) == helps


def test_storage_events_cost_a_pod_without_volumes_nothing():
    site, plain = Site(), read(pod("plain"))
    decide(site.engine, plain)
    everything = [storage_class(), volume("x", "a"), claim("data"), capacity("a", 1)]
    everything += [csi_node("a", 1), csi_driver(), attachment("x", "a")]
    for change in (site.put, site.delete):
        change(*everything)
        decide(site.engine, plain)
    stats = site.engine.stats
    assert (stats.misses, stats.discarded) == (1, 0)
