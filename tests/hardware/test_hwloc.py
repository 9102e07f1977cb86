import pytest

from corefit.errors import InputError
from tests.hardware.samples import GROUPS, HWLOC_1, HWLOC_2, read

NODE_1 = '<object type="NUMANode" os_index="1" cpuset="0xcc"/>'


@pytest.mark.parametrize("xml", [HWLOC_1, HWLOC_2], ids=["1", "2"])
def test_distances_are_put_in_the_order_of_ids(xml):
    assert read(xml)["distances"] == {"0": [10, 21], "1": [20, 10]}


def test_ids_memory_and_huge_pages():
    found = read(HWLOC_2)
    assert (found["l3Ids"], found["memory"]) == ([0, 8], {"0": 4 << 30})
    assert found["hugepages"] == {"0": {"2097152": 16}}


@pytest.mark.parametrize(
    ("nodes", "owner", "memory_only"),
    [
        ('<N os_index="4" cpuset="0xcc"/><N os_index="1" cpuset="0xcc"/>', "1", "4"),
        ('<N os_index="1" cpuset="0xff"/><N os_index="4" cpuset="0xcc"/>', "4", "1"),
        ('<N os_index="1" cpuset="0x44" subtype="HBM"/><N os_index="4" cpuset="0xcc"/>', "4", "1"),
    ],
)
def test_a_memory_only_node_gives_back_the_cpus_near_it(nodes, owner, memory_only):
    xml = HWLOC_2.replace(NODE_1, nodes.replace("<N", '<object type="NUMANode"'))
    assert read(xml)["numa"] == {"0": "0-1,4-5", owner: "2-3,6-7", memory_only: ""}


def test_format_1_leaves_out_a_single_node_and_lists_offline_cpus():
    xml = HWLOC_1.replace("NUMANode", "Group")
    found = read(xml.replace('online_cpuset="0xff"', 'online_cpuset="0x7f" local_memory="4096"'))
    assert (found["numa"], found["memory"], found["distances"]) == ({"0": "0-6"}, {"0": 4096}, {})


def test_without_cores_each_cpu_is_one():
    found = read(HWLOC_2.replace('"Core"', '"Group"'))
    assert (found["cores"], found["l3"]) == (list("01234567"), GROUPS["l3"])


@pytest.mark.parametrize(
    ("name", "values", "slow"),
    [
        ("CoreType", ("IntelCore", "IntelAtom"), "2-3,6-7"),
        ("LinuxCapacity", (1024, 446), "2-3,6-7"),
        ("FrequencyMaxMHz", (5000, 3000), ""),
    ],
)
def test_core_kinds(name, values, slow):
    kinds = "".join(
        f'<cpukind cpuset="{mask}"><info name="{name}" value="{value}"/></cpukind>'
        for mask, value in zip(("0x33", "0xcc"), values, strict=True)
    )
    assert read(HWLOC_2.replace("</topology>", kinds + "</topology>"))["slow"] == slow


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>', "declares XML entities"),
        ("<a>" * 201, "limit of 200"),
        ("<svg/>", "not from hwloc"),
        (HWLOC_2[:900], "malformed XML: .* line"),
        (HWLOC_2.replace('version="2.0"', 'version="4.0"'), "format '4.0'"),
        (HWLOC_2.replace('"0x11"', '"0xf...f"'), "Core cpuset: '0xf...f'"),
        (HWLOC_2.replace('"4294967296"', '"4G"'), "NUMANode local_memory: '4G'"),
        (HWLOC_1.replace('"2.1"', '"inf"'), "distances: a latency is not a number"),
    ],
    ids=range(8),
)
def test_bad_files(xml, message):
    with pytest.raises(InputError, match=message):
        read(xml)
