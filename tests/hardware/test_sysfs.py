import pytest

from corefit.errors import InputError
from corefit.hardware import sysfs
from tests.hardware.samples import CPU, GROUPS, NODE, described, groups, read, sysfs_files, tar


@pytest.fixture
def read_files(tmp_path):
    """Read as a folder. An archive must agree, which holds `sysfs.NEEDED` to what is asked for."""

    def run(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        found = described(sysfs.read_folder(tmp_path))
        assert read(tar(files)) == found
        return found

    return run


def without(files, *parts):
    return {path: text for path, text in files.items() if not any(part in path for part in parts)}


def renamed(files, old, new):
    return {path.replace(old, new): text for path, text in files.items()}


@pytest.mark.parametrize(
    "files",
    [
        sysfs_files(),
        without(sysfs_files(masks=True), f"{CPU}/online"),
        {path: text + "\0\0" for path, text in sysfs_files().items()},
        renamed(sysfs_files(), "thread_siblings", "core_cpus"),
        renamed(sysfs_files(), "core_siblings", "package_cpus"),
        renamed(sysfs_files(), "index3", "index1"),
    ],
    ids=["lists", "old kernel", "NULs", "core_cpus", "package_cpus", "L3 at another index"],
)
def test_everything_is_kept(read_files, files):
    assert read_files(files) == GROUPS | {
        "version": 1,
        "socketIds": [0, 1],
        "l3Ids": [0, 8],
        "memory": {"0": 4 << 30, "1": 4 << 30},
        "hugepages": {"0": {"2097152": 16}, "1": {"2097152": 16}},
        "distances": {"0": [10, 21], "1": [20, 10]},
        "isolated": "",
        "slow": "",
    }


@pytest.mark.parametrize("listed", [True, False])
def test_offline_cpus_may_still_be_in_lists(read_files, listed):
    files = without(sysfs_files(), "cpu0/", f"{CPU}/online") | {f"{CPU}/cpu0/online": "0"}
    found = read_files(files | ({f"{CPU}/online": "1-7"} if listed else {}))
    assert found["cores"] == ["1,5", "2,6", "3,7", "4"]
    assert found["numa"]["0"] == found["l3"][0] == found["sockets"][0] == "1,4-5"


@pytest.mark.parametrize(("possible", "distances"), [("0-1", {"1": [10]}), ("0-3", {})])
def test_an_offline_node_leaves_its_cpus_and_its_distances(read_files, possible, distances):
    found = read_files(without(sysfs_files(), "node0/") | {f"{NODE}/possible": possible})
    assert (found["online"], found["numa"]) == ("0-7", {"1": "2-3,6-7"})
    assert found["distances"] == distances


def test_sparse_nodes_are_ordered_by_number(read_files):
    found = read_files(renamed(renamed(sysfs_files(), "node1", "node10"), "node0", "node8"))
    assert list(found["distances"].items()) == [("8", [10, 21]), ("10", [20, 10])]


def test_a_node_may_span_sockets_or_have_no_cpus(read_files):
    files = sysfs_files() | {f"{NODE}/node0/cpulist": "0-87", f"{NODE}/node1/cpulist": "\n"}
    assert read_files(files)["numa"] == {"0": "0-7", "1": ""}


def test_a_virtual_machine_may_show_no_caches_or_nodes(read_files):
    found = read_files(without(sysfs_files(), "/cache/", NODE))
    assert groups(found) == GROUPS | {"l3": [], "numa": {}}


def test_nodes_and_caches_may_show_only_their_cpus(read_files):
    found = read_files(without(sysfs_files(), "/id", "distance", "meminfo", "hugepages"))
    assert (groups(found), found["l3Ids"]) == (GROUPS, [0, 1])
    assert found["memory"] == found["distances"] == found["hugepages"] == {}


@pytest.mark.parametrize(("given", "ids"), [((36, 84420), [36, 84420]), ((-1, -1), [0, 1])])
def test_package_ids(read_files, given, ids):
    files = {f"{CPU}/cpu{n}/topology/physical_package_id": f"{given[n % 4 // 2]}" for n in range(8)}
    found = read_files(sysfs_files() | files)
    assert (groups(found), found["socketIds"]) == (GROUPS, ids)


@pytest.mark.parametrize(
    ("files", "isolated"),
    [
        ({f"{CPU}/isolated": "2-3,9", "proc/cmdline": "isolcpus=1"}, "2-3"),
        ({"proc/cmdline": "quiet isolcpus=1,5 nohz=on"}, "1,5"),
        ({"proc/cmdline": "isolcpus=nohz,domain,1"}, "1"),
        ({"proc/cmdline": "tuned.non_isolcpus=03 isolcpus=managed_irq,1"}, ""),
    ],
)
def test_isolated_cpus(read_files, files, isolated):
    assert read_files(sysfs_files() | files)["isolated"] == isolated


@pytest.mark.parametrize(
    "files",
    [
        {"sys/devices/cpu_atom/cpus": "2,6", "sys/devices/cpu_lowpower/cpus": "3,7"},
        {f"{CPU}/cpu{n}/cpu_capacity": f"{(1024, 997, 718, 400)[n % 4]}" for n in range(8)},
    ],
)
def test_efficiency_cores(read_files, files):
    assert read_files(sysfs_files() | files)["slow"] == "2-3,6-7"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no CPUs"),
        (without(sysfs_files(), "cpu1/"), "cpu1/topology/thread_siblings_list is missing"),
        (sysfs_files() | {f"{CPU}/online": "all"}, "cpu/online: 'all' is not a CPU list"),
        (sysfs_files() | {f"{CPU}/cpu1/topology/thread_siblings_list": "2"}, "cpu1: is missing"),
    ],
)
def test_broken_copies_are_refused(read_files, files, message):
    with pytest.raises(InputError, match=message):
        read_files(files)
