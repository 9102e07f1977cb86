import json
import shutil

import pytest

from corefit.agent.audit import audit
from tests.agent.devices.kubelet import write_checkpoint
from tests.agent.node_files import STATIC, Node


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def faults(node):
    return [(fault.kind, fault.cpus) for fault in audit(node.root).faults]


def states(node):
    return {each.container: each.state for each in audit(node.root).containers}


@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_sound_node_and_then_drift(corefit, tmp_path, version, driver):
    node = Node(tmp_path, version, driver)
    node.checkpoint("0-1,4-5", db={"setup": "2,6", "server": "2-3,6-7"})
    node.run("db", setup=None, server="2-3,6-7", proxy="0-1,4-5")
    node.run("web", "burstable", app="0-1,4-5")
    result = corefit("audit", "--root", tmp_path, "-o", "json")
    common = {"pod": "shop/db", "span": {"numa": 1, "sockets": 1, "l3": 1}, "ideal": True}
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {
        "containers": [
            {**common, "container": "server", "cpus": "2-3,6-7", "state": "running"},
            {**common, "container": "setup", "cpus": "2,6", "state": "ended"},
        ],
        "faults": [],
        "notes": [],
    }

    node.run("db", server="2-3")
    node.run("batch", "besteffort", app="0-7")
    assert faults(node) == [("drift", "2-3"), ("drift", "0-7")]
    result = corefit("audit", "--root", tmp_path)
    assert result.exit_code == 1
    assert "drift: shop/db/server runs on CPUs 2-3, but the checkpoint gives it" in result.stdout


def test_a_container_is_split_only_if_fewer_caches_would_do(node):
    node.checkpoint("0,3-7", db={"server": "1-2"})
    assert faults(node) == [("split", "1-2")]
    node.checkpoint("0,4", db={"server": "1-3,5-7"})
    assert faults(node) == []


def test_an_init_container_strands_what_later_ones_do_not_use(node):
    node.checkpoint("0-1,4-5", db={"setup": "2-3,6-7", "server": "2,6"})
    assert faults(node) == []
    assert "if uid-db/setup is an init container, CPUs 3,7 are stranded" in audit(node.root).notes
    node.run("db", setup=None, server="2,6")
    assert faults(node) == [("stranded", "3,7")]


def test_a_container_yet_to_start_and_a_pod_that_has_gone_strand_nothing(node):
    node.checkpoint("0,4", db={"setup": "2,6", "server": "2-3,6-7"}, old={"app": "1,5"})
    node.run("db", setup="2,6")
    assert states(node) == {"setup": "running", "server": "waiting", "app": "gone"}
    assert faults(node) == []


def test_without_logs_containers_go_by_their_cpus(node):
    node.checkpoint("0-1,4-5", db={"setup": "2-3,6-7", "server": "2,6"})
    node.run("db", logs=False, server="2,6", proxy="0-1,4-5")
    assert states(node) == {"setup": "ended", "server": "running"}
    assert faults(node) == [("stranded", "3,7")]
    node.run("db", logs=False, server="")
    assert faults(node) == [("drift", "0-7")]


@pytest.mark.parametrize(
    ("shared", "pods", "expected"),
    [
        ("0-1,4-5,7", {"a": {"c": "2,6"}, "b": {"c": "3,6"}}, [("twice", "6")]),
        ("0-7", {"a": {"c": "2"}}, [("checkpoint", ""), ("twice", "2")]),
        ("1-7", {"a": {"c": "0"}}, [("checkpoint", ""), ("twice", "0")]),
        ("0-5", {}, [("checkpoint", "6-7")]),
        ("0-9", {}, [("checkpoint", "8-9")]),
        ("", {"a": {"c": "1-7"}}, [("checkpoint", "")]),
    ],
)
def test_a_faulty_checkpoint_is_read(node, shared, pods, expected):
    node.checkpoint(shared, **pods)
    assert faults(node) == expected


def test_a_memory_checkpoint_of_another_policy_stops_the_kubelet(node):
    node.checkpoint("0-7")
    state = {"policyName": "Static", "machineState": {}, "checksum": 0}
    node.write("var/lib/kubelet/memory_manager_state", json.dumps(state))
    (fault,) = audit(node.root).faults
    assert "will not start from this checkpoint: memory_manager_state: was written" in fault.message


def test_containers_of_one_pod_must_not_run_on_the_same_cpus(node):
    node.checkpoint("0-1,3-5,7", db={"server": "2,6", "sidecar": "2"})
    node.run("db", server="2,6", sidecar="2")
    assert faults(node) == [("twice", "2")]


def test_what_would_stop_the_kubelet_starting(node):
    node.checkpoint("0-7", checksum=1)
    node.configure()
    checksum, policy = audit(node.root).faults
    assert "checksum" in checksum.message
    assert "written under policy 'static', but the configuration has 'none'" in policy.message


def test_strictly_reserved_cpus_are_not_stranded(node):
    node.checkpoint("1-7")
    node.configure(**STATIC, cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})
    assert faults(node) == []
    (node.root / "var/lib/kubelet/config.yaml").unlink()
    assert faults(node) == []
    assert "may be reserved" in "".join(audit(node.root).notes)


def test_when_the_kubelet_pins_nothing_cgroups_show_who_does(node):
    node.configure()
    node.checkpoint("", "none")
    node.run("web", "burstable", app="0,3-7")
    node.run("db", server="1-2", proxy="0,3-7")
    assert states(node) == {"server": "running"}
    assert faults(node) == [("split", "1-2")]


def test_names_stay_text(corefit, node):
    node.checkpoint("0,3-7", db={"[red]\x1b[2J": "1-2"})
    assert corefit("audit", "--root", node.root).stdout.count("[red]\\x1b[2J") == 2


def test_what_cannot_be_read_is_named(corefit, node):
    node.write("var/lib/kubelet/cpu_manager_state", '{"policyName": "sta')
    half_written = corefit("audit", "--root", node.root)
    shutil.rmtree(node.root / "var")
    for result in half_written, corefit("audit", "--root", node.root):
        assert (result.exit_code, result.stdout) == (2, "")
        assert f"{node.root}/var/lib/kubelet/cpu_manager_state: " in result.stderr


def test_a_container_is_far_if_any_device_is_on_none_of_its_nodes(corefit, node):
    node.checkpoint("0,4", near={"app": "2,6"}, far={"app": "1,5"}, gone={"app": "3,7"})
    node.run("near", app="2,6")
    node.run("far", app="1,5")
    write_checkpoint(node.root, near={"app": "1a"}, far={"app": "0a 1b"}, gone={"app": "0b"})
    assert faults(node) == [("far", "1,5")]
    result = corefit("audit", "--root", node.root)
    said = "far: shop/far/app has its CPUs on NUMA node 0, far from example.com/gpu 1b (node 1)"
    assert (result.exit_code, said in result.stdout) == (1, True)


@pytest.mark.parametrize("logs", [True, False])
def test_on_a_managed_node_a_far_container_is_found_by_its_name(node, logs):
    node.configure()
    node.checkpoint("", "none")
    node.run("far", logs=logs, app="1,5")
    write_checkpoint(node.root, far={"app": "1b"})
    assert faults(node) == [("far", "1,5")] * logs
    assert any("against its devices" in note for note in audit(node.root).notes) != logs


def test_a_broken_checkpoint_of_devices_is_a_note(node):
    write_checkpoint(node.root).write_text("{")
    assert any(note.startswith("devices were not checked") for note in audit(node.root).notes)
