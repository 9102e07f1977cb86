import json

import pytest

from corefit.errors import InputError
from tests.hardware.samples import FILES, GROUPS, cadvisor_info, groups, read


def changed(node=(), core=()):
    info = cadvisor_info()
    for each in info["topology"]:
        each.update(node)
        for member in each["cores"]:
            member.update(core)
    return info


def test_it_says_all_that_sysfs_does():
    assert read(FILES["cadvisor"]) == read(FILES["tar"])


def test_old_versions_have_no_sockets_or_cache_ids():
    info = changed({"caches": [{"level": 3}], "distances": None}, {"socket_id": None})
    assert groups(read(json.dumps(info))) == GROUPS


@pytest.mark.parametrize(("caches", "l3"), [([{"id": 0, "level": 3}], ["0-7"]), (None, [])])
def test_sub_numa_nodes_share_an_l3_or_show_none(caches, l3):
    info = changed({"caches": None}, {"socket_id": 0, "uncore_caches": caches})
    assert groups(read(json.dumps(info))) == GROUPS | {"sockets": ["0-7"], "l3": l3}


def test_a_node_may_hold_several_l3_caches():
    info = changed({"caches": None})
    for core in (core for node in info["topology"] for core in node["cores"]):
        core["uncore_caches"] = [{"id": 9 - core["thread_ids"][0], "level": 3}]
    found = read(json.dumps(info))
    assert (found["l3"], found["l3Ids"]) == (GROUPS["cores"], [9, 8, 7, 6])


def test_a_node_may_have_no_cores():
    info = changed({"distances": None})
    info["topology"].append({"node_id": 5, "cores": None, "memory": 1024})
    assert read(json.dumps(info))["numa"] == GROUPS["numa"] | {"5": ""}


def test_errors_name_the_field():
    with pytest.raises(InputError, match=r"topology\[0\].cores\[0\].thread_ids"):
        read(json.dumps(changed(core={"thread_ids": "0,4"})))
