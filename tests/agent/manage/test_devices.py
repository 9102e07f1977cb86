"""CPUs follow the devices that the kubelet has picked. NUMA node 1 has CPUs 8-15."""

import json

import pytest

from lab.managed_node import container, pod
from lab.runtime import Failed
from tests.agent.devices.kubelet import with_gpus, write_checkpoint
from tests.agent.manage.nodes import app, cpus, held, on_a_node, proposed


def job(name, cpus, gpus=1, **fields):
    return pod(name, with_gpus(container("app", cpus), gpus), **fields)


def reported(node):
    return [each.name for each in node.manager.report().pods]


@on_a_node(topologyManagerPolicy="single-numa-node")
async def test_a_pod_holds_nothing_until_its_devices_are_picked_and_then_joins_them(node):
    write_checkpoint(node.root)
    node.put(made := proposed(job("a", 2), "2-3"))
    assert (held(node), reported(node)) == ({}, [])
    write_checkpoint(node.root, a={"app": "1a"})
    assert cpus(node, await node.run(made)) == ["8-9"]
    assert reported(node) == ["a"]


@on_a_node()
async def test_cpus_are_held_before_the_container_is_made(node):
    write_checkpoint(node.root)
    node.put(job("a", 4, gpus=2))
    write_checkpoint(node.root, a={"app": "0a 1a"})
    await node.until(lambda: held(node))
    assert held(node) == {"a": "2-3,8-9"}


@on_a_node()
async def test_cpus_that_were_chosen_before_the_plugin_came_are_chosen_again(node):
    node.put(made := job("a", 2))
    assert held(node) == {"a": "2-3"}
    write_checkpoint(node.root, a={"app": "1a"})
    assert cpus(node, await node.run(made)) == ["8-9"]


@on_a_node()
async def test_a_pod_that_the_api_server_has_not_told_of_follows_its_device_too(node):
    write_checkpoint(node.root, a={"app": "1a"})
    assert cpus(node, await node.run(job("a", 2))) == ["8-9"]


@on_a_node()
async def test_a_running_container_is_not_moved(node):
    id_ = await node.launch(job("a", 2))
    write_checkpoint(node.root, a={"app": "1a"})
    await node.launch(app("b"))
    assert cpus(node, id_) == ["2-3"]
    await node.kill_agent()
    await node.start_agent()
    assert held(node) == {"a": "2-3"}


@on_a_node()
async def test_with_no_cpus_beside_its_device_a_container_goes_far_unless_it_forbids_that(node):
    await node.launch(app("full", 8))
    write_checkpoint(node.root, a={"app": "1a"}, b={"app": "1b"})
    assert cpus(node, await node.launch(job("a", 2))) == ["2-3"]
    with pytest.raises(Failed, match="cannot pin"):
        await node.launch(job("b", 2, annotations={"corefit.dev/require": "numa"}))


@on_a_node()
async def test_the_kubelets_own_topology_policy_is_published(node):
    await node.kill_agent()
    config = {"kind": "KubeletConfiguration", "topologyManagerPolicy": "best-effort"}
    (folder := node.root / "var/lib/kubelet").mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(json.dumps(config))
    await node.start_agent()
    assert node.ledger.policy.settings.device_topology == ("best-effort", "container")
