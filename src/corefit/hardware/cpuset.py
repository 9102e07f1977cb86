"""Sets of CPUs as integers: bit n stands for the kernel's CPU n."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from corefit import limits
from corefit.errors import InputError

CpuSet: TypeAlias = int

_RANGE = re.compile(r"\s*([0-9]{1,20})(?:-([0-9]{1,20}))?\s*")
_WORD = re.compile(r"(?:0x)?([0-9a-fA-F]{0,8})")


def parse(text: str) -> CpuSet:
    """Read the kernel's list form, such as `0-3,8`."""
    cpus = 0
    for part in text.split(",") if text.strip() else ():
        found = _RANGE.fullmatch(part)
        if not found or (first := int(found[1])) > (last := int(found[2] or first)):
            raise InputError(f"{text[:60]!r} is not a CPU list such as 0-3,8")
        cpus |= (single(last) << 1) - single(first)
    return cpus


def parse_mask(text: str) -> CpuSet:
    """Read 32-bit words, highest first: the kernel's `ff,00000000` or hwloc's `0xff,,0x0`."""
    cpus = 0
    for word in text.split(","):
        if not (found := _WORD.fullmatch(word)):
            raise InputError(f"{text[:60]!r} is not a CPU mask such as ff,0000ffff")
        cpus = cpus << 32 | int(found[1] or "0", 16)
        if cpus:
            single(cpus.bit_length() - 1)  # This refuses a CPU past the limit before more is built.
    return cpus


@lru_cache(maxsize=1 << 10)
def show(cpus: CpuSet) -> str:
    """Write the kernel's list form."""
    runs = []
    while cpus:
        carried = cpus + (cpus & -cpus)  # Adding the lowest bit carries through its whole run.
        first, last = lowest(cpus), lowest(carried) - 1
        runs.append(f"{first}-{last}" if last > first else str(first))
        cpus &= carried
    return ",".join(runs)


def single(cpu: int) -> CpuSet:
    if not 0 <= cpu < limits.CPUS:
        raise InputError(f"CPU {cpu} is outside the limit of {limits.CPUS:,} CPUs a machine")
    return 1 << cpu


def of(numbers: Iterable[int]) -> CpuSet:
    return union(map(single, numbers))


def union(sets: Iterable[CpuSet]) -> CpuSet:
    cpus = 0
    for each in sets:
        cpus |= each
    return cpus


def lowest(cpus: CpuSet) -> int:
    return (cpus & -cpus).bit_length() - 1


def members(cpus: CpuSet) -> list[int]:
    numbers = []
    while cpus:
        numbers.append((cpus & -cpus).bit_length() - 1)  # This is `lowest`, without the call.
        cpus &= cpus - 1
    return numbers
