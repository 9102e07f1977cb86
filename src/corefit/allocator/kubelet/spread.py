"""`distribute-cpus-across-numa`: equal shares of as few NUMA nodes as can give them.

Of the ways to do that, the kubelet picks the first that leaves the nodes' free CPUs with the
smallest standard deviation. All ways take the same total, so that is the smallest sum of squares.
With four or more nodes it then uses others than it picked: see `_overwritten`.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple, TypeAlias

Nodes: TypeAlias = tuple[int, ...]  # These are positions in a list of free CPUs by node.


class Endless(Exception):
    """The kubelet would go round nodes that have no step left to give, for ever."""


class Split(NamedTuple):
    share: int
    nodes: Nodes  # Each of these gives one share.
    dealt_to: Nodes  # These give what is left over, a step each in turn.


def split(free: Sequence[int], count: int, step: int, fewest: int) -> Split | None:
    """CPUs come `step` at a time. None if no even split exists."""
    everyone = tuple(range(len(free)))
    for width in range(fewest, min(count // step, len(free)) + 1):
        share = count // width // step * step
        extra = count - share * width
        able = [node for node in everyone if free[node] >= share]
        roomiest = tuple(sorted(sorted(able, key=free.__getitem__)[-width:]))
        if len(able) < width or sum(free[node] // step for node in roomiest) * step < count:
            continue

        # The roomiest nodes set a bar, so that few of the others are worth dealing out.
        bar, _ = _best_deal(free, roomiest, share, extra, step)
        best = Split(share, (), ())
        for nodes in _choices(free, able, width):
            sizes = [free[node] for node in nodes]
            if 2 * (share * sum(sizes) + extra * max(sizes)) - width * share**2 >= bar:
                gain, dealt_to = _best_deal(free, nodes, share, extra, step)
                if gain >= bar:
                    bar, best = gain + 1, Split(share, nodes, dealt_to)
        squares_left = sum(size**2 for size in free) - (bar - 1)
        level = squares_left * len(free) == (sum(free) - count) ** 2
        if sum(size % step for size in free) >= step:
            for nodes in _choices(free, able, width):
                if _stalls([free[node] - share for node in nodes], extra, step):
                    raise Endless
                if level and nodes == best.nodes:
                    break
        return best._replace(nodes=_overwritten(best.nodes, everyone, just_once=level))
    return None


def split_by_socket(
    free: Sequence[int], sockets: Sequence[Nodes], count: int, step: int, fewest: int
) -> Split | None:
    """The same under `align-by-socket`, where the kubelet heeds it: one socket's nodes come first.

    A node that is short of an equal share is not passed over. It sets the share for all.
    """
    everyone = tuple(range(len(free)))
    for width in range(fewest, min(count // step, len(free)) + 1):
        for groups in (sockets, [everyone]):
            most, best = 0, None
            for nodes in (nodes for group in groups for nodes in _choices(free, group, width)):
                steps = [free[node] // step for node in nodes]
                if sum(steps) * step >= count:
                    share = min(count // width // step, *steps) * step
                    gain, dealt_to = _best_deal(free, nodes, share, count - share * width, step)
                    if gain > most:
                        most, best = gain, Split(share, nodes, dealt_to)
            if best:
                return best._replace(nodes=_overwritten(best.nodes, everyone, just_once=False))
    return None


def deal(left: Sequence[int], dealt_to: Nodes, steps: int, step: int) -> Iterator[int]:
    """The node that gives each step, for as long as any has one."""
    has = {node: left[node] // step for node in dealt_to}
    turns = cycle(dealt_to)
    for _ in range(min(steps, sum(has.values()))):
        node = next(node for node in turns if has[node])
        has[node] -= 1
        yield node


def _best_deal(
    free: Sequence[int], nodes: Nodes, share: int, extra: int, step: int
) -> tuple[int, Nodes]:
    """The most that these nodes can take off the sum of squares, and who then gives the extra."""
    after = [size - share for size in free]
    even = sum(free[node] ** 2 - after[node] ** 2 for node in nodes)
    if not extra:
        return even, ()
    spare, steps = tuple(node for node in nodes if after[node] >= step), extra // step
    most, best = 0, Nodes()
    for width in range(len(spare), 0, -1):
        idle = max(width - steps, 0)  # The turn of so many nodes at the end never comes.
        for dealt_to in _choices(free, spare[: len(spare) - idle], width - idle):
            left = list(after)
            for node in deal(after, dealt_to, steps, step):
                left[node] -= step
            gain = even + sum(after[node] ** 2 - left[node] ** 2 for node in dealt_to)
            if gain > most and sum(after) - sum(left) == extra:
                most, best = gain, dealt_to + spare[spare.index(dealt_to[-1]) + 1 :][:idle]
    return most, _overwritten(best, spare, just_once=False)


def _stalls(after: Sequence[int], extra: int, step: int) -> bool:
    """Whether the kubelet, trying each subset of these nodes, meets one that it cannot deal from.

    It counts CPUs but deals steps: two nodes with 3 CPUs each seem good for 6, and give only 4.
    """
    # The kubelet does not try these nodes at all.
    if sum(size // step for size in after) * step < extra:
        return False
    subsets = {(0, 0)}  # For each subset, we keep its CPUs and how many of them are in whole steps.
    for size in after:
        if whole := size // step * step:
            subsets |= {(cpus + size, dealt + whole) for cpus, dealt in subsets}
    return any(dealt < extra <= cpus for cpus, dealt in subsets)


def _choices(free: Sequence[int], among: Sequence[int], width: int) -> Iterator[Nodes]:
    """Combinations in order, without those whose sizes repeat an earlier one's."""
    if not width:
        yield ()
        return
    seen = set()
    for index, node in enumerate(among[: max(len(among) - width + 1, 0)]):
        if free[node] not in seen:
            seen.add(free[node])
            for rest in _choices(free, among[index + 1 :], width - 1):
                yield node, *rest


def _overwritten(best: Nodes, among: Nodes, just_once: bool) -> Nodes:
    """What is left of the kubelet's best combination when its search ends.

    It keeps a Go slice without copying it. Slices double as they grow, so later combinations share
    and overwrite the entries past the 3rd, 5th, 9th and so on: of nodes 0 to 7, 0,1,2,3 becomes
    0,1,2,7. A perfect balance ends the search one combination later, leaving 0,1,2,4.
    """
    if len(best) < 4:
        return best
    safe = (1 << (len(best) - 1).bit_length() - 1) + 1
    last = best[:safe] + among[len(among) - (len(best) - safe) :]
    if not just_once or best == last:
        return last
    moved = max(index for index in range(len(best)) if best[index] != last[index])
    return best[:moved] + among[among.index(best[moved]) + 1 :][: len(best) - moved]
