import json
from pathlib import Path

import pytest

import corefit
from tests.allocator.gpu_nodes import GPU

EXAMPLE = Path(__file__).parents[2] / "examples/gpus"
LINE = "package:2 numa:1 l3:1 core:16 pu:2"


def node(gpus):
    status = {"allocatable": {"cpu": 62, "memory": "256Gi", "pods": 110, GPU: gpus}}
    return {"kind": "Node", "metadata": {"name": "n"}, "status": status}


def job(name, gpus, cpus=4):
    container = {"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "1Gi", GPU: gpus}}}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}}


def plan(*objects, kubelet=EXAMPLE / "kubelet.yaml", **options):
    devices = EXAMPLE / "devices.yaml"
    return corefit.plan(*objects, machine=LINE, devices=devices, kubelet_config=kubelet, **options)


def test_a_pools_devices_are_offered_by_its_nodes_and_named_in_the_results():
    answer = corefit.plan(EXAMPLE / "jobs.yaml", pools=EXAMPLE / "pools.yaml")
    held = [(r.node, id_) for r in answer.results for id_ in r.devices["app"][GPU]]
    assert len(held) == len(set(held)) == 16
    assert answer.certainty == "exact"


def test_a_node_whose_count_contradicts_the_list_gives_an_estimate():
    [result] = plan(node(7), job("p", 1)).results
    assert (result.devices, result.certainty) == ({}, "estimated")
    assert f"only the number of {GPU} is known" in result.assumptions[0]


@pytest.mark.parametrize(("policy", "far"), [("kubelet", 1), ("cachefit", 0)])
def test_a_pod_that_is_far_from_a_device_is_counted_and_not_ideal(tmp_path, policy, far):
    config = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static"}
    (kubelet := tmp_path / "kubelet.json").write_text(
        json.dumps(config | {"reservedSystemCPUs": "0"})
    )
    answer = plan(node(8), job("p", 8), kubelet=kubelet, policy=policy)
    [result] = answer.results
    assert (answer.summary.far_from_devices, len(result.warnings)) == (far, far)
    assert (result.ideal, result.spans["app"]["numa"]) == (not far, 2)
