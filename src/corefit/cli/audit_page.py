"""The page of `audit`."""

import socket
from collections import Counter
from pathlib import Path

from corefit.agent.audit import Audit
from corefit.cli.output import counted
from corefit.hardware import cpuset, sysfs
from corefit.planner.report.page import Finding, Holder, Page, Tile, View


def of_audit(audit: Audit, root: Path) -> Page:
    machine, node = sysfs.read_folder(root), root.resolve().name or socket.gethostname()
    live = [each for each in audit.containers if each.state not in ("ended", "gone")]
    holders = [Holder(f"{each.pod}/{each.container}", each.cpus, not each.ideal) for each in live]
    stranded = [fault.cpus for fault in audit.faults if fault.kind == "stranded"]
    pinned = cpuset.union(cpuset.parse(each.cpus) for each in live).bit_count()
    tile = Tile(
        machine,
        "",
        100 * pinned // machine.online.bit_count(),
        holders + [Holder("stranded", cpus) for cpus in stranded],
    )
    ideal, kinds = sum(each.ideal for each in live), Counter(fault.kind for fault in audit.faults)
    figures = {
        "PinnedContainer containers": len(live),
        "PinnedContainer CPUs": pinned,
        "Faults": kinds.total(),
    }
    figures |= {f"Of which {kind}": count for kind, count in kinds.items()}
    view = View(
        "",
        "",
        {"ideal": ideal, "split": len(live) - ideal},
        {label: f"{count:,}" for label, count in figures.items()},
        {node: tile},
        [Finding(fault.kind, "", node, fault.message) for fault in audit.faults],
    )
    faults = counted(len(audit.faults), "fault") if audit.faults else "no faults"
    headline = f"This node has {counted(len(live), 'pinned container')}, and {faults}."
    return Page("audit", headline, [view], audit.notes, "containers")
