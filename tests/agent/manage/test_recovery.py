"""What the agent makes of a node that it has not been watching, or that others have changed."""

import pytest

from corefit.agent.manage import shell
from corefit.agent.nri.messages import RuntimeEvent
from lab.managed_node import container, pod
from tests.agent.manage.nodes import IN_A_CACHE, app, cpus, held, on_a_node, proposed


@on_a_node()
async def test_what_runs_pulls_or_waits_to_restart_keeps_its_cpus(node):
    await node.launch(app("web"))
    await node.launch(proposed(app("runs", 2), "14-15"))
    node.put(proposed(app("pulls", 2), "6-7"))
    node.put(filler := app("filler", 2))
    crashed = await node.launch(waits := app("waits", 4))
    node.put(waits | {"status": {"containerStatuses": [{"name": "app", "containerID": crashed}]}})
    node.delete(filler)
    await node.stop(crashed)
    before = held(node)
    assert before == {"runs": "14-15", "pulls": "6-7", "waits": "8-11"}

    await node.kill_agent()
    node.put(app("newcomer", 4))
    await node.start_agent()
    assert before.items() < held(node).items()


@on_a_node()
async def test_what_started_while_the_agent_was_away_is_repaired(node):
    first = await node.launch(app("first", 4))
    await node.kill_agent()
    db, web = await node.launch(app("db", 4)), await node.launch(app("web"))
    assert (cpus(node, db), node.quotas(db)) == (["0-15"], (4000, 4000))

    await node.start_agent()
    assert cpus(node, first, db, web) == ["4-7", "8-11", "0-3,12-15"]
    assert node.quotas(db) == (None, None)
    assert node.updated == [web, db]  # others leave its CPUs before it comes


@on_a_node()
async def test_a_running_container_with_no_room_is_reported_and_pinned_later(node):
    for name in "abc":
        node.put(proposed(app(name, 4), {"a": "4-7", "b": "8-11", "c": "12-15"}[name]))
    await node.kill_agent()
    db = await node.launch(app("db", 4, annotations=IN_A_CACHE))
    await node.start_agent()
    assert (cpus(node, db), node.metric("unpinned_containers")) == (["0-3"], 1)
    ((name, reason, message),) = node.warnings
    assert (name, reason) == ("db", "NotPinned")
    assert "runs on the shared pool" in message

    node.delete(app("b"))
    await node.until(lambda: cpus(node, db) == ["8-11"])
    assert (node.quotas(db), node.metric("unpinned_containers")) == ((None, None), 0)


@on_a_node()
async def test_nothing_is_published_while_the_runtime_is_away(node):
    await node.launch(app("db", 4))
    async with node.busy:
        node.hang_up()
        await node.until(lambda: node.manager.report() is None)
    await node.synchronized()
    assert held(node) == {"db": "4-7"}


@on_a_node()
async def test_a_removal_frees_cpus_if_no_stop_came(node):
    web, db = await node.launch(app("web")), await node.run(app("db", 4))
    await node.stop(db, RuntimeEvent.REMOVE_CONTAINER)
    await node.until(lambda: cpus(node, web) == ["0-15"])
    assert held(node) == {}


@pytest.mark.parametrize(
    ("file", "text", "repeated"),
    [
        ("cpuset.cpus", "0-15", True),
        ("cpuset.mems", "1", True),
        ("cpu.max", "400000 100000", True),
        ("../cpu.max", "400000 100000", False),  # the pod's cgroup is not the runtime's
    ],
)
@on_a_node()
async def test_drift_is_counted_mended_and_repeated_in_the_next_reply(node, file, text, repeated):
    db = await node.launch(app("db", 4))
    (node.cgroup(db) / file).write_text(text)
    for _ in range(2):
        await node.manager.compare_files()
    assert (cpus(node, db), node.mems(db), node.quotas(db)) == (["4-7"], 0b11, (None, None))
    assert (node.metric("drift_total"), node.updated) == (1, [])

    for name in "ab":
        await node.launch(app(name))
    assert node.updated == [db] * repeated


@on_a_node()
async def test_the_files_are_compared_periodically(node, monkeypatch):
    monkeypatch.setattr(shell, "PERIOD", 0.01)
    db = await node.launch(app("db", 4))
    for count in 1, 2:
        (node.cgroup(db) / "cpuset.cpus").write_text("0")
        await node.until(lambda count=count: node.metric("drift_total") == count)
    assert cpus(node, db) == ["4-7"]


@on_a_node()
async def test_a_pods_quota_that_came_back_during_an_outage_is_lifted_at_once(node):
    db = await node.launch(pod("db", container("app", 2), container("helper", "500m")))
    await node.kill_agent()
    (node.cgroup(db).parent / "cpu.max").write_text("260000 100000")
    await node.start_agent()
    await node.until(lambda: node.quotas(db) == (None, None), seconds=shell.PERIOD / 2)
