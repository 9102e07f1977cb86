from corefit.objects.constraints import Taint
from corefit.objects.node import HOSTNAME, Node
from corefit.planner.snapshot.groups import group
from tests.planner.small_cluster import TYPE


def node(name, labels=None, cpus=16, memory=64 << 30, **more):
    size = {"cpu": 1000 * cpus, "memory": memory}
    return Node(name, {HOSTNAME: name} | (labels or {}), size, cpus, **more)


def members(nodes):
    """By each group's selector, which must pick out just its nodes."""
    for each in (groups := group(nodes)):
        assert [n for n in nodes if each.selector.matches(n.labels)] == each.nodes
    return {each.name: [n.name for n in each.nodes] for each in groups}


def test_labels_select_a_group_so_that_later_nodes_join_it():
    nodes = [node("a", {TYPE: "m7a.large"}), node("b", {TYPE: "c7a"}), node("c", {TYPE: "c7a"})]
    assert members(nodes) == {"c7a": ["b", "c"], "m7a-large": ["a"]}
    assert group(nodes)[0].selector.matches({TYPE: "c7a", HOSTNAME: "later"})


def test_without_labels_size_tells_machines_apart():
    nodes = [
        node("a"),
        node("b", memory=(64 << 30) - 8192),
        node("c", cpus=32),
        node("d", memory=1 << 40),
    ]
    assert members(nodes) == {"nodes": ["a", "b"], "nodes-2": ["c"], "nodes-3": ["d"]}


def test_a_group_with_fewer_labels_takes_no_other_group_s_nodes():
    arch = {"kubernetes.io/arch": "arm64"}
    assert members([node("a", arch), node("b", arch | {TYPE: "x"})]) == {"arm64": ["a"], "x": ["b"]}


def test_windows_nodes_are_left_out():
    assert group([node("a", {"kubernetes.io/os": "windows"})]) == []


def test_a_name_cannot_leave_the_folder():
    assert members([node("a", {TYPE: "../A"})]) == {"a": ["a"]}


def test_the_sample_is_a_node_that_is_up():
    down = node("a", taints=(Taint("node.kubernetes.io/unreachable", "NoSchedule"),))
    assert group([down, node("b")])[0].sample.name == "b"
