"""A machine from one line in hwloc's style, such as `package:2 numa:1 l3:8 core:8 pu:2`.

Each count is per group of the level before. CPUs are numbered as Linux numbers them on x86: first
one thread of every core, then the next, so that CPU n is the sibling of CPU n + cores.
"""

import re

from corefit import limits
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.build import build, number
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine, NumaNode

EXAMPLE = "package:2 numa:1 l3:8 core:8 pu:2"

_KINDS = {
    **dict.fromkeys(("package", "pack", "socket"), "package"),
    **dict.fromkeys(("numa", "numanode", "node"), "numa"),
    **dict.fromkeys(("l3", "l3cache"), "l3"),
    "core": "core",
    "pu": "pu",
}
# These multiply the levels below them, and leave no other trace.
_UNKEPT = re.compile(r"die|group[0-9]?|l[1245][diu]?(cache)?")


def recognises(text: str) -> bool:
    return bool(re.match(r"\s*[A-Za-z][A-Za-z0-9]*:[^\s/\\]", text))


def parse(line: str) -> Machine:
    totals = _totals(line)
    cores = totals.get("core", totals["pu"])
    first_core = cpuset.of(range(0, totals["pu"], cores))

    def level(count: int) -> list[CpuSet]:
        size = cores // count
        return [first_core * ((1 << size) - 1) << (index * size) for index in range(count)]

    return build(
        cores=level(cores),
        l3=enumerate(level(totals["l3"]) if "l3" in totals else ()),
        sockets=enumerate(level(totals.get("package", 1))),
        numa=[NumaNode(*node) for node in enumerate(level(totals.get("numa", 1)))],
    )


def _totals(line: str) -> dict[str, int]:
    """How many groups of each kind the whole machine has."""
    totals: dict[str, int] = {}
    total = 1
    for word in line.lower().split():
        found = re.fullmatch(r"(\w+):0*([1-9][0-9]*)", word)
        if not found or not (found[1] in _KINDS or _UNKEPT.fullmatch(found[1])):
            raise InputError(f"{word[:60]!r} is not a level and a count, as in {EXAMPLE!r}")
        kind = _KINDS.get(found[1])
        if kind in totals:
            raise InputError(f"{kind} is given twice")
        if "pu" in totals or ("core" in totals and kind not in ("pu", None)):
            raise InputError(f"{found[1]} is out of order: core and pu come last")
        total *= number(found[2])
        if total > limits.CPUS:
            raise InputError(f"more than the limit of {limits.CPUS:,} CPUs a machine")
        if kind:
            totals[kind] = total
    if not totals.keys() & {"core", "pu"}:
        raise InputError(f"needs a count of cores, as in {EXAMPLE!r}")
    return {"pu": total} | totals
