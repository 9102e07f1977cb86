"""Small machines of our own, in each format."""

import io
import tarfile

import msgspec

from corefit.hardware import cpuset, native
from corefit.hardware.sources import parse_machine

CPU = "sys/devices/system/cpu"
NODE = "sys/devices/system/node"

# Each sample below shows this machine, which is also `package:2 numa:1 l3:1 core:2 pu:2`.
GROUPS = {
    "online": "0-7",
    "sockets": ["0-1,4-5", "2-3,6-7"],
    "numa": {"0": "0-1,4-5", "1": "2-3,6-7"},
    "l3": ["0-1,4-5", "2-3,6-7"],
    "cores": ["0,4", "1,5", "2,6", "3,7"],
}


def described(machine):
    return msgspec.json.decode(msgspec.json.encode(native.describe(machine)))


def read(data):
    """What `corefit topology -o json` would say of a file."""
    return described(parse_machine(data.encode() if isinstance(data, str) else data))


def groups(description):
    return {key: description[key] for key in GROUPS}


def sysfs_files(masks=False):
    """With `masks`, as old kernels show it: no lists."""

    def cpus(list_name, mask_name, text):
        return {mask_name: f"00000000,{cpuset.parse(text):08x}"} if masks else {list_name: text}

    folders = {CPU: {"online": "0-7"}}
    for cpu in range(8):
        core, socket = GROUPS["cores"][cpu % 4], cpu % 4 // 2
        package = GROUPS["sockets"][socket]
        folders[f"{CPU}/cpu{cpu}/topology"] = {
            "core_id": 0,
            "physical_package_id": socket,
            **cpus("thread_siblings_list", "thread_siblings", core),
            **cpus("core_siblings_list", "core_siblings", package),
        }
        for level, shared in (2, core), (3, package):
            folders[f"{CPU}/cpu{cpu}/cache/index{level}"] = {
                "level": level,
                "id": 8 * socket,
                **cpus("shared_cpu_list", "shared_cpu_map", shared),
            }
    for node, distance in ("0", "10 21"), ("1", "20 10"):
        folders[f"{NODE}/node{node}"] = {
            **cpus("cpulist", "cpumap", GROUPS["numa"][node]),
            "distance": distance,
            "meminfo": f"\nNode {node} MemTotal:   4194304 kB\nNode {node} MemFree:   1024 kB",
            "hugepages/hugepages-2048kB/nr_hugepages": 16,
        }
    return {
        f"{folder}/{name}": f"{value}\n"
        for folder, files in folders.items()
        for name, value in files.items()
    }


def tar(files, compression="gz", prefix=""):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(prefix + path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def _hwloc_cores(*cores):
    return "".join(
        f'<object type="Core" cpuset="{0x11 << core:#x}">'
        f'<object type="PU" cpuset="{1 << core:#x}"/><object type="PU" cpuset="{16 << core:#x}"/>'
        "</object>\n"
        for core in cores
    )


HWLOC_1 = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc.dtd">
<topology><object type="Machine" os_index="0" cpuset="0xff" online_cpuset="0xff">
  <distances nbobjs="2" relative_depth="1" latency_base="10.000000">
    <latency value="1.0"/><latency value="2.0"/><latency value="2.1"/><latency value="1.0"/>
  </distances>
  <object type="NUMANode" os_index="1" cpuset="0xcc"><object type="Socket" cpuset="0xcc">
    <object type="Cache" depth="3" cache_type="0" cpuset="0xcc">{_hwloc_cores(2, 3)}</object>
  </object></object>
  <object type="NUMANode" os_index="0" cpuset="0x33"><object type="Socket" cpuset="0x33">
    <object type="Cache" depth="3" cache_type="0" cpuset="0x33">{_hwloc_cores(0, 1)}</object>
  </object></object>
</object></topology>
"""

HWLOC_2 = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0"><object type="Machine" os_index="0" cpuset="0xff">
  <object type="Package" os_index="0" cpuset="0x33">
    <object type="NUMANode" os_index="0" cpuset="0x33" local_memory="4294967296">
      <page_type size="4096" count="1040384"/><page_type size="2097152" count="16"/>
    </object>
    <object type="L3Cache" os_index="0" cpuset="0x33">{_hwloc_cores(0, 1)}</object>
  </object>
  <object type="Package" os_index="1" cpuset="0xcc">
    <object type="NUMANode" os_index="1" cpuset="0xcc"/>
    <object type="L3Cache" os_index="8" cpuset="0xcc">{_hwloc_cores(2, 3)}</object>
  </object>
</object>
<distances2 type="NUMANode" nbobjs="2" kind="9" name="NUMABandwidth" indexing="os">
  <indexes>0 1 </indexes><u64values>900 400 400 900 </u64values>
</distances2>
<distances2 type="NUMANode" nbobjs="2" kind="5" name="NUMALatency" indexing="os">
  <indexes>1 </indexes><indexes>0 </indexes>
  <u64values>10 20 21 </u64values><u64values>10 </u64values>
</distances2>
</topology>
"""


def lscpu(header, row):
    """`row` may name {cpu}, {core}, {socket} and {local}, the core's number in its socket."""
    rows = [row.format(cpu=n, core=n % 4, socket=n % 4 // 2, local=n % 2) for n in range(8)]
    return "\n".join([header, *rows, ""])


LSCPU_E = lscpu(
    "CPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE",
    "  {cpu}    {socket}      {socket}    {core} {core}:{core}:{core}:{socket}          yes",
)
LSCPU_P = lscpu(
    "# A comment, about each CPU\n# CPU,Core,Socket,Node,,L1d,L1i,L2,L3",
    "{cpu},{core},{socket},{socket},,{core},{core},{core},{socket}",
)
LSCPU_JSON = (
    lscpu(
        '{"cpus": [',
        '{{"cpu": {cpu}, "node": {socket}, "socket": {socket}, "core": {core}, '
        '"l2:l3": "{core}:{socket}", "online": true, "mhz": 240{cpu}.5}},',
    )
    + '{"cpu": 8, "node": null, "socket": null, "core": null, "l2:l3": null, "online": false}]}'
)


def cadvisor_info():
    return {
        "num_cores": 8,
        "num_physical_cores": 2,
        "topology": [
            {
                "node_id": node,
                "memory": 4 << 30,
                "hugepages": [{"page_size": 2048, "num_pages": 16}],
                "cores": [
                    {"thread_ids": [core, core + 4], "socket_id": node, "uncore_caches": None}
                    for core in (2 * node, 2 * node + 1)
                ],
                "caches": [{"id": 8 * node, "level": 3}],
                "distances": distances,
            }
            for node, distances in enumerate(([10, 21], [20, 10]))
        ],
    }


FILES = {
    "tar": tar(sysfs_files(), ""),
    "tar.gz": tar(sysfs_files()),
    "hwloc 1": HWLOC_1.encode(),
    "hwloc 2": HWLOC_2.encode(),
    "hwloc 3": HWLOC_2.replace('version="2.0"', 'version="3.0"').encode(),
    "lscpu -e": LSCPU_E.encode(),
    "lscpu -p": LSCPU_P.encode(),
    "lscpu -J -e": LSCPU_JSON.encode(),
    "cadvisor": msgspec.json.encode(cadvisor_info()),
    "five keys": msgspec.json.encode(GROUPS),
    "own JSON": msgspec.json.encode(read(tar(sysfs_files()))),
    "line": b"package:2 numa:1 l3:1 core:2 pu:2\n",
}
