import pytest

from tests.engine.making import (
    REQUIRED,
    apart,
    decide,
    engine_of,
    feasible,
    node,
    pod,
    spread,
    term,
)

_REGEX = {"matchExpressions": [{"key": "disk", "operator": "Matches", "values": ["s.*"]}]}
STRANGE = {
    "spec.rackRef": {"rackRef": {"name": "r1"}},
    "spec.nodeselector": {"nodeselector": {"disk": "ssd"}},
    "'Gt' in spec.tolerations[0].operator": {"tolerations": [{"key": "sla", "operator": "Gt"}]},
    "'Matches' in spec.affinity.nodeAffinity": {
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [_REGEX]}}}
    },
    "[0].maxPods": {"affinity": apart(term("web", maxPods=2))},
    "'Later' in spec.topologySpreadConstraints[0]": {
        "topologySpreadConstraints": [spread("web", when="Later")]
    },
}


@pytest.mark.parametrize("named", STRANGE)
def test_what_we_do_not_know_leaves_the_pod_pending_and_is_named(named):
    engine = engine_of(node("a", zone="a"), pod("low", on="a", priority=-1))
    strange = pod("web", **STRANGE[named])
    message = decide(engine, strange).message
    assert "corefit cannot judge" in message and named in message
    assert not engine.candidates(strange)


@pytest.mark.parametrize("named", STRANGE)
def test_a_running_pod_counts_whatever_it_says(named):
    engine = engine_of(node("a", cpu=1), node("b"), pod("old", on="a", cpu=1, **STRANGE[named]))
    assert feasible(engine, pod("web")) == ["b"]


def test_fields_with_no_bearing_are_let_through():
    assert feasible(engine_of(node("a")), pod("web", dnsPolicy="None", hostUsers=False)) == ["a"]
