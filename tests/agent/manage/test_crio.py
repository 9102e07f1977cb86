"""Where CRI-O differs from containerd, by its server/nri-api.go and server/container_start.go."""

from corefit.agent.manage.unpin import unpin
from tests.agent.manage.nodes import IN_A_CACHE, app, cpus, on_a_node, proposed


async def use_crio(node):
    await node.kill_agent()
    node.crio = True
    await node.start_agent()


@on_a_node()
async def test_a_pods_cgroup_is_found_by_the_name_of_its_slice(node):
    await use_crio(node)
    db = await node.launch(app("db", 4))
    assert node.quotas(db) == (None, None)
    await node.kill_agent()
    assert await unpin(node.root) == (1, 1, [])
    assert node.quotas(db) == (4000, 4000)


@on_a_node()
async def test_a_neighbours_failed_update_does_not_fail_a_creation(node):
    await use_crio(node)
    web = await node.launch(app("web"))
    node.updates_fail = True
    db = await node.run(app("db", 4))
    assert cpus(node, db, web) == ["4-7", "0-3,8-15"]


@on_a_node()
async def test_a_container_that_starts_with_no_room_is_kept_off_pinned_cpus(node):
    await use_crio(node)
    for name, held in ("a", "4-7"), ("b", "8-11"), ("c", "12-15"):
        node.put(proposed(app(name, 4), held))
    await node.kill_agent()
    node.put(made := app("db", 4, annotations=IN_A_CACHE))
    db = await node.create(made, "app")
    await node.start_agent()
    await node.start(db)
    assert (cpus(node, db), node.metric("unpinned_containers")) == (["0-3"], 1)
    assert [warning[:2] for warning in node.warnings] == [("db", "NotPinned")]

    node.delete(app("b"))
    await node.until(lambda: cpus(node, db) == ["8-11"])
