import pytest

from corefit.agent.cgroups import Cgroup
from corefit.burst.bandwidth import Bandwidth
from corefit.errors import InputError
from tests.agent.cgroup_tree import CONTAINER_FOLDERS, Tree
from tests.burst.pods import UID, container_id


@pytest.fixture(params=[1, 2])
def tree(request, tmp_path, monkeypatch):
    return Tree(tmp_path, monkeypatch, request.param)


@pytest.mark.parametrize(("driver", "runtime"), CONTAINER_FOLDERS)
def test_a_container_is_found_and_read(tree, driver, runtime):
    _, app = tree.add_pod(400, {"app": 250}, driver, runtime)
    tree.use(app, 1234, throttled=5)
    pod = Cgroup.top(tree.root).pod(UID)
    found = pod.container(f"{runtime}://{container_id('app')}")
    assert found == Cgroup.at(tree.folder(app))
    assert found.bandwidth() == Bandwidth(25_000, 100_000, 0)
    assert (found.usage(), found.throttled(), found.ceiling()) == (1234, 5, 400)
    assert [pod.container(other) for other in ("", "..", container_id("gone"))] == [None] * 3


@pytest.mark.parametrize(
    ("cgroup_root", "folder"),
    [
        ("/", "kubepods.slice/kubepods-poda_b.slice"),
        ("", "kubepods/besteffort/poda-b"),
        ("/kubelet", "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-poda_b.slice"),
        ("/kubelet", "kubelet/kubepods/poda-b"),
    ],
)
def test_every_class_is_found_under_the_kubelets_root(tree, cgroup_root, folder):
    tree.add(folder)
    assert Cgroup.top(tree.root).pod("a-b", cgroup_root).folder() == tree.folder(folder)
    assert Cgroup.top(tree.root).pod("other", cgroup_root) is None


def test_lifting_a_quota_reaches_cruns_inner_cgroup(tree):
    _, app = tree.add_pod(None, {"app": 250})
    inner = tree.add(f"{app}/container", 250)
    tree.set(app, burst=25_000)
    for _ in range(2):
        Cgroup.at(tree.folder(app)).lift_quota()
    assert (tree[app], tree[inner], len(tree.written)) == ((None, 0), (None, 0), 3)


def test_cpu_sets_are_written_in_the_kernels_form(tree, monkeypatch):
    cgroup = Cgroup.at(tree.folder(tree.add("a")))
    monkeypatch.undo()
    cgroup.set_cpus(0b10111)
    cgroup.set_mems(0b10)
    assert (tree.folder("a", "cpuset") / "cpuset.cpus").read_text() == "0-2,4\n"
    assert (cgroup.cpus(), cgroup.mems()) == (0b10111, 0b10)


def test_other_folders_are_refused(tree):
    for folder in tree.root, tree.folder("missing"):
        with pytest.raises(InputError, match="not the folder of a cgroup"):
            Cgroup.at(folder)
