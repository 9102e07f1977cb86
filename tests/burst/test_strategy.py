import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corefit.burst.strategy import BurstConfig, BurstPolicy, Overrides, Strategy, read_config
from corefit.errors import InputError

KOORDINATOR = {
    "clusterStrategy": {"policy": "cpuBurstOnly", "cfsQuotaBurstPercent": 200},
    "nodeStrategies": [
        {"name": "no selector", "policy": "none"},
        {"name": "web", "nodeSelector": {"matchLabels": {"pool": "web"}}, "policy": "auto"},
        {
            "nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]},
            "sharePoolThresholdPercent": 70,
        },
    ],
}

layers = st.builds(
    Overrides,
    st.none() | st.sampled_from(get_args(BurstPolicy)),
    st.none() | st.integers(0, 10_000),
    st.none() | st.integers(100, 2000),
    st.none() | st.integers(-2, 100),
    st.none() | st.integers(0, 100),
)


@pytest.mark.parametrize("section", [KOORDINATOR, json.dumps(KOORDINATOR)])
def test_the_first_matching_node_strategy_is_laid_over_the_clusters(section):
    config = read_config(json.dumps(section).encode())
    assert config.for_node({}) == Strategy("cpuBurstOnly", 1000, 200, -1, 50)
    assert config.for_node({"pool": "web"}) == Strategy("auto", 1000, 200, -1, 50)
    assert config.for_node({"pool": "db"}) == Strategy("cpuBurstOnly", 1000, 200, -1, 70)


def test_burst_is_off_until_it_is_turned_on():
    assert read_config(b"null") == read_config(b"{}") == BurstConfig()
    asking = {"corefit.dev/cpu-burst": '{"policy": "auto"}'}
    assert BurstConfig().for_node({}).for_pod(asking).policy == "none"


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        ({"policy": "Auto"}, "policy"),
        ({"cfsQuotaBurstPercent": 99}, "cfsQuotaBurstPercent"),
        ({"cpuBurstPercnt": 100}, "cpuBurstPercnt"),
        ({"nodeSelector": {"pool": "web"}}, "pool"),
        ({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "in"}]}}, "NotIn"),
    ],
)
def test_a_bad_setting_is_named(layer, named):
    with pytest.raises(InputError, match=named):
        read_config(json.dumps({"nodeStrategies": [layer]}).encode())


@given(layers, layers)
def test_a_pod_never_exceeds_the_ceiling(administrator, asked):
    node = Strategy().overridden(administrator)
    pod, wish = node.narrowed(asked), node.overridden(asked)
    assert pod.bursts == (node.bursts and wish.bursts)
    assert pod.scales == (node.scales and wish.scales)
    assert pod.cpu_burst_percent <= node.cpu_burst_percent
    assert pod.cfs_quota_burst_percent <= node.cfs_quota_burst_percent
    assert pod.share_pool_threshold_percent == node.share_pool_threshold_percent
    assert node.capacity is None or pod.capacity <= node.capacity


def test_a_pod_may_ask_for_less_and_our_annotation_comes_first():
    annotations = {
        "koordinator.sh/cpuBurst": '{"policy": "none"}',
        "corefit.dev/cpu-burst": '{"cfsQuotaBurstPercent": 150, "cfsQuotaBurstPeriodSeconds": 5}',
    }
    assert Strategy("auto").for_pod(annotations) == Strategy("auto", 1000, 150, 5)


@pytest.mark.parametrize(
    "text", ["", "auto", "null", "[]", '{"got `null`":' + "[" * 100_000], ids=len
)
def test_a_bad_annotation_is_refused(text):
    with pytest.raises(InputError, match="annotation koordinator"):
        Strategy("auto").for_pod({"koordinator.sh/cpuBurst": text})
