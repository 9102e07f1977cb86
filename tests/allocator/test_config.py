"""From a KubeletConfiguration to settings. The recordings say which ones the kubelet refuses."""

import json

import pytest

from corefit.allocator.allocatable import allocatable
from corefit.allocator.config import assumed_settings, for_version, settings_from
from corefit.allocator.settings import BY_SOCKET, FULL_CORES, Settings
from corefit.errors import InputError
from tests.allocator.kubelet.nodes import GIB, machine

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
NEW_OPTION = STATIC | {"cpuManagerPolicyOptions": {"pack-tightly": "true"}}


def read(config, policy="kubelet"):
    return settings_from([json.dumps(config).encode()], policy)


def test_defaults_are_the_kubelets():
    assert read({"kind": "KubeletConfiguration"}) == Settings(cpu_policy="none")


def test_cachefit_pins_beside_a_kubelet_that_does_not():
    assert read({"cpuManagerPolicy": "none"}, "cachefit").cpu_policy == "static"


@pytest.mark.parametrize(("value", "on"), [("true", True), ("1", True), ("False", False)])
def test_an_option_may_be_on_or_off(value, on):
    settings = read(STATIC | {"cpuManagerPolicyOptions": {FULL_CORES: value}})
    assert (FULL_CORES in settings.cpu_options) == on


def test_a_gate_for_all_alpha_features_opens_alpha_options():
    config = STATIC | {"cpuManagerPolicyOptions": {BY_SOCKET: "true"}}
    assert read(config | {"featureGates": {"AllAlpha": True}}).cpu_options == {BY_SOCKET}


@pytest.mark.parametrize("version", ["", "v1.34.3", "1.34", "v1.34.1-eks-113cf36"])
def test_the_recorded_version_is_exact(version):
    assert for_version(read(STATIC), version).assumptions == ()


@pytest.mark.parametrize("version", ["v1.33.5", "v1.35.0", "v1.340.0", "banana"])
def test_any_other_version_is_an_estimate(version):
    (doubt,) = for_version(read(STATIC), version).assumptions
    assert version in doubt
    assert for_version(read(STATIC, "cachefit"), version).assumptions == ()


def test_an_unknown_option_stops_the_kubelet_we_know_but_maybe_not_another():
    with pytest.raises(InputError, match="no policy option pack-tightly"):
        for_version(read(NEW_OPTION), "v1.34.3")
    assert "pack-tightly is unknown" in for_version(read(NEW_OPTION), "v1.37.0").assumptions[-1]


def test_a_running_kubelet_is_believed():
    (doubt,) = for_version(read({"kubeletconfig": NEW_OPTION}), "").assumptions
    assert "pack-tightly is unknown" in doubt


def test_an_unknown_gate_makes_an_estimate():
    (doubt,) = read(STATIC | {"featureGates": {"WarpDrive": True, "NodeSwap": True}}).assumptions
    assert "WarpDrive" in doubt


def test_assumed_settings_say_so():
    settings = assumed_settings(machine("small-2s-12"), "kubelet")
    assert settings.reserved_cpus == 1 << 0 | 1 << 6
    assert "no kubelet configuration" in settings.assumptions[0]


@pytest.mark.parametrize(
    ("config", "resource", "amount"),
    [
        ({"kubeReserved": {"cpu": "300m"}, "systemReserved": {"cpu": "1"}}, "cpu", 10_700),
        ({"kubeReserved": {"cpu": "5"}, "reservedSystemCPUs": "3"}, "cpu", 11_000),
        ({"kubeReserved": {"memory": "1Gi"}}, "memory", 31 * GIB - (100 << 20)),
        ({"evictionHard": {"memory.available": "25%"}}, "memory", 24 * GIB),
        ({"evictionHard": {"nodefs.available": "10%"}}, "memory", 32 * GIB),
        ({"maxPods": 50, "podsPerCore": 2}, "pods", 24),
    ],
)
def test_allocatable(config, resource, amount):
    assert allocatable(machine("small-2s-12"), read(config))[resource] == amount
