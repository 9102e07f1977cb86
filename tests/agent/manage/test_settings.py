"""Whose settings are in force, and when the agent will not manage."""

import json

import pytest

from corefit.agent.kubelet import USUAL_CONFIG, USUAL_FOLDER
from corefit.agent.manage import shell
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.nrt import write
from corefit.nrt.read import ledger_of
from tests.agent.manage.nodes import app, cpus, on_a_node

KUBELET = {"kind": "KubeletConfiguration"}


def put(node, path, content):
    (file := node.root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("path", "content", "field"),
    [
        (USUAL_CONFIG, KUBELET | {"cpuManagerPolicy": "static"}, "cpuManagerPolicy"),
        (USUAL_CONFIG, KUBELET | {"memoryManagerPolicy": "Static"}, "memoryManagerPolicy"),
        (f"{USUAL_FOLDER}/cpu_manager_state", {"policyName": "static"}, "cpuManagerPolicy"),
        (f"{USUAL_FOLDER}/memory_manager_state", {"policyName": "Static"}, "memoryManagerPolicy"),
    ],
)
@on_a_node()
async def test_a_static_kubelet_is_left_in_charge(node, corefit, path, content, field):
    put(node, path, content)
    done = corefit("agent", "--node-name=node", "--mode=manage", "--root", node.root)
    assert done.exit_code == 2
    assert f"the kubelet's {field} is static" in done.stderr.replace("Static", "static")


@on_a_node()
async def test_the_agent_stops_when_the_kubelet_turns_static(node, monkeypatch):
    await node.kill_agent()
    monkeypatch.setattr(shell, "PERIOD", 0.01)
    await node.start_agent()
    put(node, USUAL_CONFIG, KUBELET | {"cpuManagerPolicy": "static"})
    node.manager = None
    with pytest.RaisesGroup(pytest.RaisesExc(InputError, match="cannot manage this node")):
        await node.task


@on_a_node()
async def test_settings_are_chosen_by_the_nodes_labels_and_published(node):
    kept, moved = await node.launch(app("kept", 4)), await node.launch(app("moved", 2))
    node.config["cachefit"]["nodeSettings"] = [
        {"nodeSelector": {"matchLabels": {"pool": "db"}}, "reservedSystemCPUs": "0-3"}
    ]
    node.configure(pool="db")
    await node.until(lambda: cpus(node, kept, moved) == ["4-7", "8-9"])

    report = node.manager.report()
    ledger = ledger_of(json.dumps(write.document("node", *report)).encode(), None)
    assert (ledger.policy.settings.policy, ledger.assumptions) == ("cachefit", ())
    assert (cpuset.show(ledger.policy.reserved), ledger.held) == ("0-3", report.ledger.held)


@on_a_node()
async def test_settings_that_do_not_suit_the_machine_are_not_adopted(node, caplog):
    node.config["cachefit"]["clusterSettings"]["reservedSystemCPUs"] = "99"
    node.configure()
    assert cpuset.show(node.ledger.policy.reserved) == "0-1"
    assert "keeping the old settings" in caplog.text
