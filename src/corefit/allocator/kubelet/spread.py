"""`distribute-cpus-across-numa`: equal shares of as few NUMA nodes as can give them.

Of the ways to do that, the kubelet takes the first that leaves the nodes' free CPUs with the
smallest standard deviation. All ways take the same total, so that is the smallest sum of squares.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle


def shares(free: Sequence[int], count: int, step: int, fewest: int) -> list[tuple[int, int]]:
    """(Position in `free`, CPUs) in the order of taking; nothing if no even split exists.

    CPUs come `step` at a time. What does not divide evenly is dealt out afterwards.
    """
    for width in range(fewest, min(count // step, len(free)) + 1):
        share = count // width // step * step
        extra = count - share * width
        able = [position for position, size in enumerate(free) if size >= share]
        roomiest = sorted(sorted(able, key=free.__getitem__)[-width:])
        if len(able) < width or sum(free[p] // step for p in roomiest) * step < count:
            continue
        # The roomiest nodes are nearly always best, so few others are worth dealing out.
        bar, _ = _split(free, roomiest, share, extra, step)
        best: list[tuple[int, int]] = []
        for chosen in _choices(free, able, width):
            sizes = [free[position] for position in chosen]
            if share * sum(sizes) + extra * (max(sizes) - share) >= bar:
                gain, portions = _split(free, chosen, share, extra, step)
                if portions and gain >= bar:
                    bar, best = gain + 0.5, portions
        return best
    return []


def _split(
    free: Sequence[int], chosen: Sequence[int], share: int, extra: int, step: int
) -> tuple[float, list[tuple[int, int]]]:
    """The best split over these nodes, and its gain: what it takes off half the sum of squares."""
    even = [(position, share) for position in chosen]
    base = share * sum(free[position] for position in chosen)  # less a part that all splits share
    if not extra:
        return base, even
    spare = [position for position in chosen if free[position] - share >= step]
    best: tuple[float, list[tuple[int, int]]] = 0, []
    for width in range(min(len(spare), extra // step), 0, -1):
        for dealt_to in _choices(free, spare, width):
            left = {position: free[position] - share for position in dealt_to}
            if sum(size // step for size in left.values()) * step < extra:
                continue
            gain, portions, turns = float(base), list(even), cycle(dealt_to)
            while len(portions) < len(even) + extra // step:
                if left[position := next(turns)] >= step:
                    gain += step * (left[position] - step / 2)
                    left[position] -= step
                    portions.append((position, step))
            if gain > best[0]:
                best = gain, portions
    return best


def _choices(free: Sequence[int], among: Sequence[int], width: int) -> Iterator[tuple[int, ...]]:
    """Combinations in order, without those whose sizes repeat an earlier one's."""
    if not width:
        yield ()
        return
    seen = set()
    for index, position in enumerate(among[: len(among) - width + 1]):
        if free[position] not in seen:
            seen.add(free[position])
            for rest in _choices(free, among[index + 1 :], width - 1):
                yield position, *rest
