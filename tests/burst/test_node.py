import pytest

from corefit.burst.node import CpuLoad, CpuTime, LoadState, cpu_times


def test_waiting_is_idle_and_guests_are_not_counted_twice():
    text = "cpu  9 9 9 9 9 9 9 9 9 9\ncpu2 10 1 2 50 30 3 4 5 7 1\nintr 1 2\nctxt 5\n"
    assert cpu_times(text) == {2: CpuTime(25, 105)}


@pytest.mark.parametrize(("busy", "state"), [(44, "idle"), (45, "cooling"), (50, "overload")])
def test_only_shared_cpus_that_stayed_online_count(busy, state):
    load = CpuLoad()
    load.record(dict.fromkeys([0, 1, 2], CpuTime(0, 0)))
    assert load.state(50) is LoadState.COOLING
    load.record({0: CpuTime(busy, 100), 1: CpuTime(100, 100), 3: CpuTime(9, 9)}, pinned=0b10)
    assert load.state(50) == state


def test_old_load_is_forgotten():
    load = CpuLoad()
    for second in range(8):
        load.record({0: CpuTime(100 * min(second, 2), 100 * second)})
    assert load.percent == 0
