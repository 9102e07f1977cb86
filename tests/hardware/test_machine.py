from corefit.hardware.build import build
from corefit.hardware.machine import NumaNode, Span

# Socket 0 has caches of one and three CPUs. Socket 1 has no cache, and is in no node.
UNEVEN = build(
    cores=[1 << cpu for cpu in range(6)],
    l3=[(0, 0b000001), (1, 0b001110)],
    sockets=[(0, 0b001111), (1, 0b110000)],
    numa=[NumaNode(0, 0b001111), NumaNode(1, 0)],
)


def test_cpus_outside_every_node_and_cache_still_count_towards_a_span():
    assert UNEVEN.span(0b110000) == Span(numa=1, sockets=1, l3=1)
    assert UNEVEN.span(0b010011) == Span(numa=2, sockets=2, l3=3)


def test_an_ideal_container_takes_the_largest_caches():
    assert [UNEVEN.fewest_caches(count) for count in range(7)] == [0, 1, 1, 1, 2, 2, 3]
