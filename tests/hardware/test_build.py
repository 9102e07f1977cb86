import pytest

from corefit.errors import InputError
from corefit.hardware.build import build
from corefit.hardware.machine import NumaNode

SOUND = {"cores": [0b1100, 0b0011], "l3": [], "sockets": [(0, 0b1111)], "numa": []}


@pytest.mark.parametrize(
    ("ids", "kept"),
    [((7, 9), [9, 7]), ((7, None), [0, 1]), ((7, 7), [0, 1]), ((-1, 5), [0, 1])],
)
def test_ids_are_kept_if_they_tell_groups_apart(ids, kept):
    machine = build(**SOUND | {"l3": zip(ids, (0b1100, 0b0011), strict=True)})
    assert machine.l3 == ((kept[0], 0b0011), (kept[1], 0b1100))
    assert machine.guessed_ids == (() if ids == (7, 9) else ("l3",))


def test_offline_cpus_are_dropped():
    machine = build([0b11], [(0, 0b1100)], [(0, 0b1111)], [NumaNode(0, 0b1100)], 0b110, 0b101)
    assert (machine.l3, machine.sockets, machine.numa) == ((), ((0, 0b11),), (NumaNode(0, 0),))
    assert (machine.isolated, machine.slow) == (0b10, 0b01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cores": []}, "no online CPUs"),
        ({"cores": [0b011, 0b110]}, "CPU 1 is in two cores"),
        ({"l3": [(0, 0b0011), (1, 0b1111)]}, "CPU 0 is in two L3 caches"),
        ({"sockets": [(0, 0b0011)]}, "CPU 2 is in no socket"),
        ({"l3": [(0, 0b0111)]}, "core of CPUs 2-3 is split between L3 caches"),
        ({"numa": [NumaNode(0, 3), NumaNode(1, 15)]}, "CPU 0 is in two NUMA nodes"),
        ({"numa": [NumaNode(0, 3), NumaNode(0, 12)]}, "node 0 appears twice"),
        ({"numa": [NumaNode(1024, 15)]}, "limit of 1,024"),
        ({"numa": [NumaNode(0, 15, memory=-1)]}, "impossible size"),
        ({"numa": [NumaNode(0, 15, distances=(10, 20))]}, "2 distances for 1 nodes"),
    ],
)
def test_contradictions_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        build(**SOUND | change)
