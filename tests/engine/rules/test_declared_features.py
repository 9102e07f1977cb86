import pytest
from msgspec.structs import replace

from tests.engine.making import decide, engine_of, feasible, node, pod

RESTART_ALL = {"restartPolicyRules": [{"action": "RestartAllContainers"}]}
BIND = {"volumeMounts": [{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}]}


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"container": RESTART_ALL}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": [{"name": "i"} | RESTART_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        ({"container": BIND}, "VolumeBindMountOptions"),
    ],
)
def test_a_pod_goes_only_where_its_feature_is_declared(fields, feature):
    engine = engine_of(node("old"), node("other", declared=["Other"]))
    assert (
        "2 node(s) didn't match Pod's required features"
        in decide(engine, pod("a", **fields)).message
    )
    engine.put(node("other", declared=["Other", feature]))
    engine.put(replace(node("added"), made_up=True))
    assert set(feasible(engine, pod("a", **fields))) == {"other", "added"}


@pytest.mark.parametrize(
    "fields",
    [
        {"container": {"restartPolicyRules": [{"action": "Restart"}]}},
        {"hostUsers": False},
        {"hostNetwork": True, "hostUsers": None},
    ],
)
def test_other_pods_need_none(fields):
    assert feasible(engine_of(node("old")), pod("a", **fields)) == ["old"]
