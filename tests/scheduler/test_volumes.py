"""The delayed-binding handshake. The tests play the volume controller and the provisioner."""

import pytest

from tests.cluster import until
from tests.scheduler.live import QUICK, bound, create, events, node_of, told
from tests.scheduler.objects import DISK, HOSTNAME, node, pod, pod_and_claim, storage_class

pytestmark = pytest.mark.cluster

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
SELECTED = "volume.kubernetes.io/selected-node"


def add_volume(cluster, host):
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
    spec = DISK | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    cluster.create({"kind": VOLUME, "metadata": {"name": host}, "spec": spec})
    cluster.patch(VOLUME, host, {"status": {"phase": "Available"}}, subresource="status")


def complete(cluster, claim, volume):
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    cluster.patch(CLAIM, claim, {"metadata": done, "spec": {"volumeName": volume}})


def selected(cluster, claim):
    return cluster.get(CLAIM, claim)["metadata"].get("annotations", {}).get(SELECTED)


def test_a_free_volume_goes_to_one_claim_and_other_pods_do_not_wait_for_it(cluster, start):
    create(cluster, node("a"), node("b"), storage_class("kubernetes.io/no-provisioner"))
    add_volume(cluster, "b")
    create(cluster, *pod_and_claim("first"), *pod_and_claim("second"))
    start(**QUICK)
    reference = until(lambda: cluster.get(VOLUME, "b")["spec"].get("claimRef"), timeout=90)
    assert reference["uid"] == cluster.get(CLAIM, "first")["metadata"]["uid"]
    notes = cluster.get(VOLUME, "b")["metadata"]["annotations"]
    assert notes == {"pv.kubernetes.io/bound-by-controller": "yes"}
    told(cluster, "second", "didn't find available persistent volumes")
    cluster.create(pod("plain", nodeSelector={HOSTNAME: "b"}))
    assert (bound(cluster, "plain"), node_of(cluster, "first")) == ("b", None)
    complete(cluster, "first", "b")
    assert bound(cluster, "first") == "b"


def test_a_pod_is_placed_afresh_when_provisioning_goes_wrong(cluster, start):
    create(cluster, node("a"), node("b"), *pod_and_claim("db"))
    start(**QUICK)
    told(cluster, "db", "unbound immediate")
    cluster.create(storage_class("disk.example.com"))
    assert until(lambda: selected(cluster, "db")) == "a"
    cluster.patch(CLAIM, "db", {"metadata": {"annotations": {SELECTED: None}}})
    told(cluster, "db", f"{SELECTED} was removed")
    assert until(lambda: selected(cluster, "db")) == "a"
    add_volume(cluster, "b")
    complete(cluster, "db", "b")
    assert bound(cluster, "db") == "b"
    assert until(lambda: events(cluster, "db").get("Scheduled"))["note"].endswith("to b")
