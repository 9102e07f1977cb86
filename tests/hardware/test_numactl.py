import pytest

from corefit.errors import InputError
from tests.hardware.samples import read
from tests.hardware.test_lscpu_summary import text as summary

NUMACTL = """\
available: 4 nodes (0-3)
node 0 cpus: 0 1 6 7
node 0 size: 1024 MB
node 0 free: 3 MB
node 1 cpus: 2 3 8 9
node 1 size: 2048 MB
node 2 cpus: 4 5 10 11
node 2 size: 1024 MB
node 3 cpus:
node 3 size: 4096 MB
node distances:
node   0   1   2   3
  0:  10  12  32  14
  1:  12  10  32  14
  2:  32  32  10  40
  3:  14  14  40  10
"""


def test_threads_and_sockets_are_inferred_and_said_to_be():
    found = read(NUMACTL)
    assert found == read(f"$ numactl -H\n{NUMACTL}".replace("\n", "\r\n"))
    assert (found["cores"][0], found["sockets"]) == ("0,6", ["0-3,6-9", "4-5,10-11"])
    assert (found["memory"]["3"], found["distances"]["0"]) == (4 << 30, [10, 12, 32, 14])
    assert "two threads a core" in found["assumptions"][0]


@pytest.mark.parametrize("lists", [("0 1 2 3", "4 5 6 7"), ("0 2 4 6", "1 3 5 7")])
def test_other_numberings_show_no_threads(lists):
    found = read("node 0 cpus: {}\nnode 1 cpus: {}\n".format(*lists))
    assert (len(found["cores"]), len(found["sockets"])) == (8, 2)


def test_it_adds_memory_to_lscpus_summary():
    nodes = "node 0 cpus: 0 1 4 5\nnode 0 size: 1 MB\nnode 1 cpus: 2 3 6 7\nnode 1 size: 2 MB\n"
    found = read(summary() + nodes)
    assert (len(found["l3"]), found["memory"]) == (4, {"0": 1 << 20, "1": 2 << 20})


def test_a_paste_that_lost_a_node_is_refused():
    with pytest.raises(InputError, match="counts 4 nodes, but 2 are listed"):
        read(NUMACTL.partition("node 2 cpus")[0])


def test_a_wrapped_list_of_cpus_is_read_whole():
    assert read(NUMACTL.replace("0 1 6 7", "0 1\n6\n  7")) == read(NUMACTL)
