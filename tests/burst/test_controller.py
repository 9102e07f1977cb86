import pytest

from bench.burst import LIMIT, SECOND, Corefit, busy_loop
from corefit.burst.controller import HOLD, TICK, Controller, Sample
from corefit.burst.node import LoadState
from corefit.burst.strategy import Strategy

AUTO = Strategy("auto")
BUCKET = Strategy("auto", cfs_quota_burst_period_seconds=10)


class Container:
    """Limited to one CPU."""

    def __init__(self):
        self.controller, self.sample = Controller(), Sample(0, 0, 0)
        self.run(0)

    def run(self, cpus, seconds=TICK, throttled=False, strategy=AUTO, node=LoadState.IDLE):
        for _ in range(round(seconds / TICK)):
            time, usage, count = self.sample
            self.sample = Sample(time + TICK, usage + int(cpus * TICK * 1e6), count + throttled)
            self.controller.step(self.sample, 1000, strategy, node)
        return self.controller.raised


def test_one_throttled_period_raises_and_quiet_lowers():
    container = Container()
    assert not container.run(0.9, 5)
    assert container.run(0.9, throttled=True)
    assert container.run(0.1, HOLD - 1)
    assert not container.run(0.1, 2)


def test_use_above_the_limit_keeps_it_raised_without_throttling():
    assert Container().run(2, 3 * HOLD)


def test_cooling_holds_and_overload_lowers_at_once():
    container = Container()
    assert not container.run(1, throttled=True, node=LoadState.COOLING)
    assert container.run(1, throttled=True)
    assert container.run(3, node=LoadState.COOLING)
    assert not container.run(3, throttled=True, node=LoadState.OVERLOAD)


def test_the_bucket_empties_and_is_earned_back_only_well_below_the_limit():
    container = Container()
    assert container.run(3, 4.5, strategy=BUCKET)  # half of 20 tokens, at 2 a second
    assert not container.run(3, 1, strategy=BUCKET)
    assert not container.run(0.7, 60, throttled=True, strategy=BUCKET)
    assert container.run(0.2, 3, throttled=True, strategy=BUCKET)


@pytest.mark.parametrize(
    "detour",
    [
        Strategy("none"),
        Strategy("auto", cfs_quota_burst_period_seconds=0),
        Strategy("auto", cfs_quota_burst_period_seconds=1000),
        Strategy("auto", cfs_quota_burst_percent=100, cfs_quota_burst_period_seconds=10),
    ],
)
def test_changing_the_strategy_never_refills_the_bucket(detour):
    container = Container()
    container.run(3, 8, strategy=BUCKET)
    debt = container.controller.bucket.tokens
    container.run(1.01, throttled=True, strategy=detour)
    assert not container.run(1.01, throttled=True, strategy=BUCKET)
    assert container.controller.bucket.tokens <= debt < 0


def test_a_restarted_container_earns_nothing_by_it():
    container = Container()
    container.run(3, 8, strategy=BUCKET)
    container.sample = Sample(container.sample.time, 0, 0)
    assert not container.run(1, 1, throttled=True, strategy=BUCKET)


@pytest.mark.parametrize(("percent", "seconds"), [(300, 10), (101, 1), (400, 1), (200, 0)])
def test_a_busy_loop_gets_its_limit_and_one_bucket(percent, seconds):
    strategy = Strategy("auto", 1000, percent, seconds)
    tokens = busy_loop(Corefit(strategy), 120).usage / SECOND / (LIMIT / 1000)
    assert 120 <= tokens <= 120 + strategy.capacity + 1
