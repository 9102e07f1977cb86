from hypothesis import given, settings
from hypothesis import strategies as st

from corefit.burst import allowance
from corefit.burst.bandwidth import Bandwidth, QuotaRange, Write, writes
from corefit.burst.controller import Controller, Sample
from corefit.burst.node import LoadState
from corefit.burst.strategy import Strategy
from tests.burst.kernel import refusal

strategies = st.builds(
    Strategy,
    st.sampled_from(["auto", "cfsQuotaBurstOnly", "cpuBurstOnly", "none"]),
    st.integers(0, 10_000),
    st.integers(100, 1000) | st.just(2**31 - 1),
    st.integers(-1, 3),
)
three = {"min_size": 3, "max_size": 3}
steps = st.tuples(
    strategies,
    st.sampled_from(LoadState),
    st.lists(st.integers(10, 8000), **three),  # limits
    st.lists(st.tuples(st.integers(0, 10**7), st.booleans()), **three),  # use, and throttling
    st.floats(0, 12),  # seconds
    st.none() | st.integers(0, 7),  # the writes made before a crash
)


@settings(max_examples=200)
@given(st.sampled_from([1000, 33_333, 100_000, 10**6]), st.lists(steps, min_size=2, max_size=12))
def test_no_sequence_of_samples_produces_a_write_that_the_kernel_would_refuse(period, history):
    files = [Bandwidth(period, period, 0)] * 4  # a pod, then its containers
    controllers, samples = [Controller() for _ in range(3)], [Sample(0, 0, 0)] * 3
    for strategy, node, limits, uses, seconds, crash in history:
        inside = []
        for n, (controller, limit, use) in enumerate(zip(controllers, limits, uses, strict=True)):
            samples[n] = Sample(*(a + b for a, b in zip(samples[n], (seconds, *use), strict=True)))
            controller.step(samples[n], limit, strategy, node)
            given = allowance.for_container(limit, strategy, controller.raised, None)
            assert limit <= given.at_least <= limit * strategy.cfs_quota_burst_percent / 100
            assert given.burst <= limit
            inside.append((limit, given))
        allowed = [allowance.for_pod(sum(limits), strategy, inside, None), *(a for _, a in inside)]
        for level, field, value in writes(list(zip(files, allowed, strict=True)))[:crash]:
            assert getattr(files[level], field) != value
            quota, _, burst = files[level] = files[level]._replace(**{field: value})
            quotas = [each.quota for each in files]
            above, below = (quotas[:1], []) if level else ([], quotas[1:])
            assert refusal(quota, burst, above, below, version=1) is None
        assert crash is not None or not writes(list(zip(files, allowed, strict=True)))


def test_a_lifted_limit_stays_lifted_and_loses_its_burst():
    lifted = Bandwidth(None, 100_000, 25_000)
    assert writes([(lifted, QuotaRange(250, 250, 250))]) == [Write(0, "burst", 0)]


def test_a_limit_above_caps_the_raise_but_not_the_base():
    assert allowance.for_container(250, Strategy("auto"), True, 400) == QuotaRange(400, 400, 250)
    assert allowance.for_container(250, Strategy("auto"), True, 100) == QuotaRange(250, 250, 250)
