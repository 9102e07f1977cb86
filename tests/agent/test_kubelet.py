import os

import pytest

from corefit.agent import kubelet
from corefit.errors import InputError
from corefit.hardware import cpuset, sysfs
from tests.agent import processes
from tests.agent.node_files import Node

CONFIG = "--config=/var/lib/kubelet/config.yaml"
KIND = "kind: KubeletConfiguration\n"


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_flags_beat_drop_ins_which_beat_the_file(node):
    node.write("etc/k.d/10-a.conf", f"{KIND}reservedSystemCPUs: '1'\nmaxPods: 10\ncgroupRoot: /a")
    node.write("etc/k.d/10-a/b.conf", f"{KIND}maxPods: 20\npodsPerCore: 4")
    node.write("etc/k.d/20-c.conf", f"{KIND}topologyManagerPolicy: restricted\npodsPerCore: 5")
    node.write("etc/k.d/30-d.conf.bak", f"{KIND}maxPods: 30")
    flags = "--config_dir", "/etc/k.d", "--topology-manager-policy=best-effort"
    processes.start(node, 70, CONFIG, *flags)
    found = kubelet.find(node.root)
    settings = found.settings()
    assert (settings.cpu_policy, settings.reserved_cpus) == ("static", 0b10)
    assert (settings.max_pods, settings.pods_per_core) == (10, 5)
    assert (settings.topology_policy, settings.assumptions) == ("best-effort", ())
    assert found.cgroup_root == "/a"


def test_a_kubelet_without_a_file_ignores_the_one_in_the_usual_place(node):
    processes.start(node, 70)
    assert kubelet.find(node.root).settings().cpu_policy == "none"


def test_only_the_nodes_own_kubelet_counts(node):
    processes.start(node, 1, name="systemd")
    processes.start(node, 5, "--max-pods=5", ticks=1, inner_pid=1)
    processes.start(node, 6, "--max-pods=6", ticks=2, name="kubelet) x")
    assert "no running kubelet" in kubelet.find(node.root).doubts[0]
    processes.start(node, 7, "--max-pods=7", ticks=900)
    processes.start(node, 8, "--max-pods=8", ticks=800)
    assert kubelet.find(node.root).settings().max_pods == 8


def test_a_file_written_since_the_start_is_a_doubt(node):
    processes.start(node, 70, CONFIG, ticks=10 * os.sysconf("SC_CLK_TCK"))
    node.write("proc/stat", "cpu 1 2 3\nbtime 1000\n")
    os.utime(node.root / "var/lib/kubelet/config.yaml", (0, 1009))
    assert kubelet.find(node.root).settings().assumptions == ()
    os.utime(node.root / "var/lib/kubelet/config.yaml", (0, 1020))
    assert kubelet.find(node.root).settings().assumptions == (
        "/var/lib/kubelet/config.yaml was written after the kubelet started",
    )


def test_links_stay_under_the_root(node):
    node.checkpoint("0-1,3-7", a={"app": "2"})
    (node.root / "var/lib/kubelet").rename(node.root / "data")
    (node.root / "var/link").symlink_to("/../../data")
    (node.root / "loop").symlink_to("/loop")
    processes.start(node, 70, "--root-dir=/var/link", "--config=/var/link/../data/config.yaml")
    found = kubelet.find(node.root)
    ledger = found.ledger(sysfs.read_folder(node.root), found.checkpoints())
    assert (ledger.holders, ledger.assumptions) == ({"uid-a": cpuset.parse("2")}, ())
    with pytest.raises(InputError, match="too many levels"):
        kubelet.under(node.root, "/loop")


@pytest.mark.parametrize("flag", ["--config=/etc/absent", "--config-dir=/etc/absent"])
def test_what_the_kubelet_names_must_be_there(node, flag):
    processes.start(node, 70, flag)
    with pytest.raises(InputError, match="etc/absent"):
        kubelet.find(node.root)
