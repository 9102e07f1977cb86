import asyncio

import pytest

from corefit.agent.manage.unpin import unpin
from corefit.errors import InputError
from lab.managed_node import container, pod
from tests.agent.manage.nodes import app, cpus, on_a_node, set_size


@on_a_node(memoryManagerPolicy="Static")
async def test_limits_come_back_before_cpus_are_opened(node, corefit, monkeypatch):
    web, db = await node.launch(app("web")), await node.launch(made := app("db", 2))
    await node.resize(db, set_size(made, 4))
    mixed = await node.launch(pod("mixed", container("app", 2), container("helper", "500m")))
    await node.kill_agent()
    steps, apply = [], node._apply

    def watched(reply):
        apply(reply)
        steps.append((node.cpus(db).bit_count(), node.mems(db), node.quotas(db)))

    monkeypatch.setattr(node, "_apply", watched)
    done = await asyncio.to_thread(corefit, "unpin", "--root", node.root)
    assert (done.exit_code, "3 of 3 had to be changed" in done.stdout) == (0, True)
    assert steps[:2] == [(4, 0b11, (4000, 4000)), (16, 0b11, (4000, 4000))]
    assert (cpus(node, web, mixed), node.quotas(mixed)) == (["0-15"] * 2, (2000, 2500))
    assert await unpin(node.root) == (3, 0, [])


@on_a_node()
async def test_what_the_agent_wrote_only_to_the_files_is_undone_too(node):
    web = await node.launch(app("web"))
    node.put(app("pulling", 4))
    await node.until(lambda: cpus(node, web) == ["0-3,8-15"])
    await node.kill_agent()
    assert await unpin(node.root) == (1, 1, [])
    assert cpus(node, web) == ["0-15"]


@on_a_node()
async def test_updates_that_fail_are_reported(node, corefit):
    await node.launch(app("db", 4))
    await node.kill_agent()
    node.updates_fail = True
    done = await asyncio.to_thread(corefit, "unpin", "--root", node.root)
    assert done.exit_code == 1
    assert done.stdout == "failed: default/db/app: the runtime did not update it\n"


@on_a_node()
async def test_a_managing_agent_is_not_disturbed(node):
    db = await node.launch(app("db", 4))
    with pytest.raises(InputError, match="stop the agent"):
        await unpin(node.root)
    assert cpus(node, db) == ["4-7"]


@on_a_node()
async def test_a_missing_socket_is_named(node):
    await node.kill_agent()
    (node.root / "var/run/nri/nri.sock").unlink()
    with pytest.raises(InputError, match=r"nri\.sock: No such file"):
        await unpin(node.root)
