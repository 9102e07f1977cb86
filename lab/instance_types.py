"""python -m lab.instance_types CAPTURES.tar.xz: write the table behind `aws:`, `gcp:` and `azure:`.

The archive has `CLOUD/TYPE.lscpu.json` for every type, `CLOUD/TYPE.xml` from hwloc for some, and
`memory.csv`, all from the repository that CREDIT names.
"""

import csv
import statistics
import sys
import tarfile
from pathlib import PurePath

import msgspec

from corefit.hardware import cloud, cpuset
from corefit.hardware.sources import parse_machine

CREDIT = (
    "Adapted from Spare Cores' measurements, https://github.com/SpareCores/sc-inspector-data at "
    "804d3c71dda, and reduced to the layout of CPUs, memory and GPUs. Like them, this file is "
    "under CC BY-SA 4.0, https://creativecommons.org/licenses/by-sa/4.0/"
)


def layout_of(machine, arch, exported):
    regular = len({core >> cpuset.lowest(core) for core in machine.cores}) == 1
    layout = cloud.CloudLayout(
        arch=arch,
        exported=exported,
        cpus=machine.online.bit_length(),
        cores=tuple(map(cpuset.show, machine.cores[:1] if regular else machine.cores)),
        sockets=tuple(cpuset.show(each.cpus) for each in machine.sockets),
        l3=tuple(cpuset.show(each.cpus) for each in machine.l3),
        numa=tuple((each.id, cpuset.show(each.cpus), each.distances) for each in machine.numa),
        gpu_resource=next(iter(machine.device_groups), ""),
        gpu_nodes=tuple(each.numa for each in machine.devices),
    )
    again = layout.machine()
    assert (again.cores, again.levels) == (machine.cores, machine.levels)
    assert len(machine.device_groups) <= 1
    return layout


def captures(path):
    """Each type's layout, with the MiB that its kernel showed and those that are installed."""
    with tarfile.open(path) as archive:
        files = {PurePath(e.name): archive.extractfile(e).read() for e in archive if e.isfile()}
    rows = csv.DictReader(files[PurePath("memory.csv")].decode().splitlines())
    installed = {f"{row['vendor']}:{row['type']}": int(row["installed_mib"]) for row in rows}
    for file, summary in sorted(files.items()):
        if (stem := file.name.removesuffix(".lscpu.json")) != file.name:
            name, export = f"{file.parent}:{stem}", files.get(file.with_name(f"{stem}.xml"))
            machine = parse_machine(export or summary)
            layout = layout_of(machine, "arm64" if b"aarch64" in summary else "amd64", bool(export))
            shown = sum(node.memory or 0 for node in machine.numa) >> 20
            yield name, layout, shown, installed.get(name, 0)


def main(path):
    found = list(captures(path))
    both = [
        (installed, shown / installed) for _, _, shown, installed in found if shown and installed
    ]

    def visible(mebibytes):
        """The kernel keeps a larger share of a small machine, so go by those of a like size."""
        nearest = sorted(both, key=lambda each: abs(each[0] - mebibytes))[:25]
        return int(mebibytes * statistics.median(share for _, share in nearest))

    layouts = {layout: index for index, layout in enumerate(dict.fromkeys(f[1] for f in found))}
    types = [
        b'"%b":[%d,%d]' % (name.encode(), layouts[layout], shown or visible(installed))
        for name, layout, shown, installed in found
    ]
    cloud.TABLE.write_bytes(
        b'{"credit":"%b",\n"layouts":[\n%b\n],\n"types":{\n%b\n}}\n'
        % (CREDIT.encode(), b",\n".join(map(msgspec.json.encode, layouts)), b",\n".join(types))
    )
    print(f"{len(types)} types in {len(layouts)} layouts")


if __name__ == "__main__":
    main(*sys.argv[1:])
