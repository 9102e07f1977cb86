import pytest

from corefit.errors import InputError
from corefit.objects.storage import EVERYWHERE
from tests.engine.storage import claim, csi_node, manifest, read, storage_class, volume


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (volume("x", capacity={"storage": "10GB"}), "spec.capacity.storage: '10GB'"),
        (claim("x", size=-1), "requests.storage: '-1Gi' is negative"),
        (claim("x", accessModes=["RWO"]), "spec.accessModes"),
        (storage_class(volumeBindingMode="WaitForConsumer"), "volumeBindingMode"),
        (manifest("StorageClass", "x"), "provisioner"),
        (csi_node("a", -1), "count"),
    ],
)
def test_a_bad_field_is_named(given, named):
    with pytest.raises(InputError, match=named):
        read(given)


@pytest.mark.parametrize(
    ("phase", "free"), [("", True), ("Available", True), ("Pending", False), ("Released", False)]
)
def test_only_an_available_volume_is_free(phase, free):
    assert read(volume("x") | {"status": {"phase": phase}}).free == free


def test_the_old_class_annotation_wins():
    for given in (volume("x"), claim("x")):
        given["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": "old"}
        assert read(given).storage_class == "old"


def test_what_has_no_bearing_makes_no_new_version():
    noted = claim("x") | {"status": {"phase": "Pending"}}
    noted["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"] = "y"
    assert read(noted) == read(claim("x"))


def test_a_class_without_topologies_reaches_everywhere_but_an_empty_one_nowhere():
    assert read(storage_class()).reach == EVERYWHERE
    assert read(storage_class(allowedTopologies=[{}])).reach == ()


def test_a_node_without_drivers():
    assert read(manifest("CSINode", "a", spec={"drivers": None})).limits == {}
