"""Taking CPUs from like cores that share a NUMA node, a socket and a cache."""

from dataclasses import dataclass
from functools import lru_cache

from corefit.allocator.cachefit.cost import BROKEN, ENDLESS, SLOW, SPLIT, Cost
from corefit.hardware.cpuset import CpuSet


@dataclass(frozen=True, slots=True)
class Leaf:
    """Its methods take the CPUs on offer as `whole` cores and the `loose` threads of others."""

    cpus: CpuSet
    cores: tuple[CpuSet, ...]
    threads: int
    slow: bool
    cache: CpuSet

    def prices(self, whole: CpuSet, loose: CpuSet, whole_only: bool = False) -> tuple[Cost, ...]:
        """The cost of taking none, one, two and so on, up to all that is on offer."""
        pieces = [(core & loose).bit_count() for core in self.cores] if loose & self.cpus else []
        pieces.sort(reverse=True)
        return _prices(
            self.threads, self.slow, whole_only, (whole & self.cpus).bit_count(), *pieces
        )

    def take(self, whole: CpuSet, loose: CpuSet, count: int) -> CpuSet:
        """Whole cores first, then the fewest pieces that make up the count."""
        taken = spare = 0
        for core in self.cores:
            if core & whole:
                if count < self.threads:
                    spare = core
                    break
                taken |= core
                count -= self.threads
        if not count:
            return taken
        pieces = sorted([core & loose for core in self.cores if core & loose], key=int.bit_count)
        if spare:
            pieces.append(spare)
        while pieces[-1].bit_count() < count:
            count -= pieces[-1].bit_count()
            taken |= pieces.pop()
        last = next(piece for piece in pieces if piece.bit_count() >= count)
        for _ in range(count):
            taken |= last & -last
            last &= last - 1
        return taken


@lru_cache(maxsize=1 << 12)
def _prices(
    threads: int, slow: bool, whole_only: bool, whole: int, *pieces: int
) -> tuple[Cost, ...]:
    largest, split = max(pieces, default=0), ENDLESS if whole_only else SPLIT
    prices = [
        (split if count % threads else 0) + (BROKEN if count % threads > largest else 0)
        for count in range(whole + 1)
    ]
    for used, size in enumerate(pieces, start=1):
        prices += [used * SPLIT] * size
    return tuple(price + slow * count * SLOW for count, price in enumerate(prices))
