"""Manifests get their claims made and bound, and whatever that assumes is said."""

import pytest

from corefit.controllers.control_plane import play
from corefit.engine import Bind
from corefit.objects.meta import WatchEvent
from corefit.objects.node import HOSTNAME
from corefit.objects.pod import Pod
from tests.engine.making import decide
from tests.engine.storage import (
    DRIVER,
    Site,
    claim,
    csi_node,
    manifest,
    pod,
    read,
    reference,
    storage_class,
    volume,
)

DB = pod("db", "data")
IMMEDIATE = storage_class(delayed=False)
UNBOUND = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims"


def decisions(*objects, later=()):
    events = [WatchEvent("LOADED", read(each)) for each in objects]
    played = [
        each for _, each in play(events + [WatchEvent("ADDED", read(each)) for each in later])
    ]
    engine, found = Site().engine, []
    for each in played:
        engine.put(each)
    for each in played:
        if isinstance(each, Pod):
            found.append(decide(engine, each))
            if isinstance(found[-1], Bind):
                engine.commit(found[-1])
    return found


def nodes(*objects, **more):
    return [getattr(each, "node", None) for each in decisions(*objects, **more)]


def stateful_set(replicas, **more):
    spec = {"template": pod("", labels={"app": "db"}), "replicas": replicas}
    return manifest(
        "StatefulSet", "db", spec=spec | {"volumeClaimTemplates": [claim("data", **more)]}
    )


def test_a_stateful_set_makes_the_claims_that_it_lacks():
    have = volume("x", "b"), claim("data-db-0", bound_to="x"), volume("y", "a")
    assert nodes(storage_class(), *have, stateful_set(3)) == ["b", "a", None]


def test_each_replica_makes_its_own_ephemeral_claim():
    template = pod("", {"ephemeral": {"volumeClaimTemplate": claim("")}}, labels={"app": "web"})
    web = manifest("Deployment", "web", spec={"template": template, "replicas": 3})
    assert nodes(storage_class(), volume("x", "b"), volume("y", "b"), web) == ["b", "b", None]


def test_only_a_claim_without_a_class_gets_the_default():
    classes = storage_class("other"), storage_class(default=True), volume("x", "b")
    assert nodes(*classes, stateful_set(1, of=None)) == ["b"]
    assert nodes(*classes, stateful_set(1, of="")) == [None]
    assert nodes(stateful_set(1, of=None), later=classes) == ["b"]


def test_an_immediate_claim_takes_the_smallest_volume_and_says_so():
    volumes = volume("large", "a", 30), volume("small", "b", 20), volume("tiny", "a", 1)
    first, second, third = decisions(IMMEDIATE, *volumes, stateful_set(3))
    assert (first.node, second.node) == ("b", "a")
    assert first.assumptions == ("claim default/data-db-0 is assumed to bind to volume small",)
    assert third.message == f"{UNBOUND} (claim default/data-db-2 fits no free volume in the input)."


def test_a_volume_given_again_stays_taken():
    later = volume("x", "b"), claim("other"), pod("rival", "other")
    assert nodes(IMMEDIATE, volume("x", "b"), claim("data"), DB, later=later) == ["b", None]


def test_a_provisioned_volume_is_labelled_and_keeps_to_its_class_and_limits():
    only_b = [{"matchLabelExpressions": [{"key": HOSTNAME, "values": ["b"]}]}]
    maker = storage_class(provisioner=DRIVER, delayed=False, allowedTopologies=only_b)
    first, second = decisions(maker, csi_node("b", 1), stateful_set(2))
    assert first.node == "b"
    assert "assumed to be provisioned" in first.assumptions[0]
    assert "1 node(s) exceed max volume count" in second.message


@pytest.mark.parametrize(
    "pair",
    [
        (claim("data", volumeName="x"), volume("x", "b", 99)),
        (claim("data"), volume("x", "b", 99, claimRef=reference("data"))),
    ],
)
def test_a_pair_bound_by_name_needs_no_assumption(pair):
    rival = claim("rival", size=50)
    [placed] = decisions(IMMEDIATE, rival, volume("small", "a"), *pair, DB)
    assert (placed.node, placed.assumptions) == ("b", ())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (claim("data", of="fast"), "needs StorageClass fast, not in the input"),
        (claim("data", of=None), "needs a default StorageClass, and the input has none"),
        (claim("data", volumeName="y"), "names volume y, which is not in the input"),
        (claim("data", 99, volumeName="x"), "names volume x, which is taken or does not fit it"),
    ],
)
def test_a_claim_that_cannot_be_bound_says_why(given, cause):
    [waiting] = decisions(IMMEDIATE, volume("x"), given, DB)
    assert waiting.message == f"{UNBOUND} (claim default/data {cause})."


def test_a_claim_from_a_cluster_is_left_as_it_is():
    seen = claim("data")
    seen["metadata"]["uid"] = "1"
    [waiting] = decisions(IMMEDIATE, volume("x"), seen, DB)
    assert waiting.message == f"{UNBOUND}."
