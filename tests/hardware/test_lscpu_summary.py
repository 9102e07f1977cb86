import json
import shutil
import subprocess

import pytest

from corefit.errors import InputError
from corefit.hardware.sources import read_machine
from tests.hardware.samples import described, read

SUMMARY = {
    "Architecture": "x86_64",
    "CPU(s)": "8",
    "On-line CPU(s) list": "0-7",
    "Thread(s) per core": "2",
    "Core(s) per socket": "2",
    "Socket(s)": "2",
    "L3": "64 MiB (4 instances)",
    "NUMA node(s)": "2",
    "NUMA node0 CPU(s)": "0,1,4,5",
    "NUMA node1 CPU(s)": "2,3,6,7",
}
ONE_NODE = {"NUMA node(s)": "1", "NUMA node0 CPU(s)": "0-7", "NUMA node1 CPU(s)": None}
APART, CONSECUTIVE = ["0,4", "1,5", "2,6", "3,7"], ["0-1", "2-3", "4-5", "6-7"]


def text(changes=()):
    return "".join(f"  {k}:   {v}\n" for k, v in (SUMMARY | dict(changes)).items() if v is not None)


def test_text_and_json_give_one_machine_and_say_what_was_assumed():
    rows = [{"field": f"{name}:", "data": value} for name, value in SUMMARY.items()]
    found = read(json.dumps({"lscpu": [rows[0] | {"children": rows[1:]}]}))
    assert found == read(text()) == read(f"me@box:~$ lscpu\n{text()}".replace("\n", "\r\n"))
    assert found == read(text({"NUMA node0 CPU(s)": "0,1,\n          4,5"}))
    assert (found["cores"], found["l3"], found["sockets"]) == (APART, APART, ["0-1,4-5", "2-3,6-7"])
    assert "CPUs 0,4 share a core" in found["assumptions"][0]


@pytest.mark.parametrize(
    ("changes", "cores"),
    [
        (ONE_NODE, APART),
        (ONE_NODE | {"Hypervisor vendor": "Microsoft"}, CONSECUTIVE),
        (ONE_NODE | {"Architecture": "ppc64le"}, CONSECUTIVE),
        ({"NUMA node0 CPU(s)": "0-3", "NUMA node1 CPU(s)": "4-7"}, CONSECUTIVE),
        ({"NUMA node0 CPU(s)": "0,2,4,6", "NUMA node1 CPU(s)": "1,3,5,7"}, APART),
    ],
)
def test_the_numbering_of_threads(changes, cores):
    found = read(text(changes))
    assert found["cores"] == cores
    assert len(found["numa"]) == 1 or found["sockets"] == list(found["numa"].values())


def test_a_hybrid_chip():
    found = read(text(ONE_NODE | {"Socket(s)": "1", "Core(s) per socket": "6"}))
    assert (found["cores"], found["slow"]) == (["0-1", "2-3", "4", "5", "6", "7"], "4-7")


def test_an_old_lscpu_does_not_count_caches():
    found = read(text({"L3": None, "L3 cache": "16384K"}))
    assert found["l3"] == found["sockets"]
    assert "one L3 cache a socket" in found["assumptions"][0]


def test_a_part_of_the_summary_is_refused():
    with pytest.raises(InputError, match="give all of it"):
        read("Architecture:  x86_64\nCPU(s):  8\n")


@pytest.mark.skipif(not shutil.which("lscpu"), reason="needs lscpu")
@pytest.mark.parametrize("options", [[], ["-J"]])
def test_the_installed_lscpu_gives_this_machines_counts(options):
    found = read(subprocess.check_output(["lscpu", *options], env={"LC_ALL": "C"}))
    live = described(read_machine(None))
    assert (found["online"], len(found["cores"])) == (live["online"], len(live["cores"]))


def test_a_paste_that_is_cut_off_or_of_two_machines_is_refused():
    with pytest.raises(InputError, match="lists none for CPUs 2-3,6-7"):
        read(text({"NUMA node1 CPU(s)": None}))
    with pytest.raises(InputError, match="more than once"):
        read(text() * 2)


def test_a_summary_without_numa_nodes_says_that_one_is_assumed():
    found = read(text(dict.fromkeys(ONE_NODE)))
    assert "one NUMA node" in found["assumptions"][0]
