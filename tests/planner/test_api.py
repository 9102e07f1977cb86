import json
from pathlib import Path

import msgspec
import pytest

import corefit as api
from tests.planner.questions import MACHINE, pod, workload

ROOT = Path(__file__).parents[2]
SHOP, POOLS = ROOT / "examples/shop.yaml", ROOT / "examples/pools.yaml"
FLOCK = {"metadata": {"name": "birds"}, "spec": {"template": pod("bird", 1)}}


def as_json(answer):
    return json.loads(msgspec.json.encode(answer))


def test_answers_are_those_of_the_commands(corefit):
    def printed(*words):
        return json.loads(corefit(*words, "-o", "json").stdout)

    machine = api.read_machine(MACHINE)
    assert as_json(machine) == printed("topology", MACHINE)
    pinned = api.pin(SHOP, machine=machine, policy="cachefit")
    assert (
        as_json(pinned)
        == printed("pin", "-f", SHOP, "--machine", MACHINE, "--policy", "cachefit")["results"]
    )
    assert as_json(api.plan(SHOP, pools=POOLS)) == printed("plan", "-f", SHOP, "--pools", POOLS)


@pytest.mark.parametrize("name", ["plan", "explain", "compare", "capacity"])
def test_a_list_of_manifests_and_the_commands_options_give_the_commands_answer(ask, name):
    objects = [workload("db", 3, 5), {"apiVersion": "a.io/v1", "kind": "Flock", **FLOCK}]
    options = {"namespace": "shop", "kubelet_version": "1.33", "nodes": 1, "machine": MACHINE}
    options |= {} if name == "compare" else {"scheduler": "stock"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    answer = getattr(api, name)(objects, **options)
    assert as_json(answer) == ask(name, objects, *flags, machine=None)
    assert (answer.certainty, answer.skipped[0].name) == ("estimated", "shop/birds")


@pytest.mark.parametrize("given", [7, None, b"a.yaml", [[pod("a", 1)]], [3], {"kind": object()}])
def test_an_input_of_the_wrong_type(given):
    with pytest.raises(api.InputError, match="input 1"):
        api.plan(given, machine=MACHINE, nodes=1)


def test_manifests_may_be_dicts_and_notes_are_logged(caplog):
    (result,) = api.plan(pod("a", 3), machine=MACHINE, nodes=1).results
    assert (result.node, result.cpus) == ("node-1", {"main": "1-3"})
    assert "added nodes are assumed to have 4 GiB a CPU" in caplog.messages


def test_pin_logs_what_the_command_notes(corefit, caplog, tmp_path):
    (empty := tmp_path / "100%s.yaml").touch()
    api.pin(empty, machine=MACHINE)
    assert {f"{empty} is empty", "the input has no pods to place"} <= set(caplog.messages)
    printed = corefit("pin", "-f", empty, "--machine", MACHINE).stderr
    assert printed.splitlines() == [f"note: {each}" for each in caplog.messages]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": 1}, "nodes: needs a machine"),
        ({"machine": MACHINE, "nodes": -1}, "nodes: must be 0 or more"),
        ({"machine": MACHINE, "policy": "best"}, "policy: 'best' is not one of"),
        ({"machine": MACHINE, "nodes": "2"}, "nodes: Expected `int`, got `str`"),
        ({"machine": 3}, "machine: Expected `str"),
        ({"pools": [POOLS]}, "pools: Expected `str"),
        ({"pools": POOLS, "retry": "no"}, "retry: Expected `bool`"),
        ({"pools": POOLS, "scheduler": "volcano"}, "scheduler: 'volcano' is not one of corefit"),
        ({"pools": POOLS, "kubelet_version": "new"}, "kubelet_version: "),
        ({"policy": "cachefit"}, "policy: needs a machine or pools"),
        ({"pools": "absent.yaml"}, "absent.yaml: No such file"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(api.InputError, match=message):
        api.plan(pod("a", 1), **options)


def test_the_public_names_and_no_others():
    assert dir(api) == [
        *("Advice", "Capacity", "Comparison", "Defrag", "Explanations", "InputError", "Machine"),
        *("Pinning", "Plan", "advise", "capacity", "compare", "defrag", "explain", "pin", "plan"),
        "read_machine",
    ]
    assert all(getattr(api, name) for name in api.__all__)
    assert not hasattr(api, "SimulatedCluster")


def test_the_manual_s_example(monkeypatch):
    import doctest

    monkeypatch.chdir(ROOT)
    failed, tried = doctest.testfile("docs/python.md", module_relative=False)
    assert tried and not failed


def test_changing_a_result_changes_no_other_and_no_later_one():
    def planned():
        return api.plan(SHOP, pools=POOLS).results

    first, expected = planned(), msgspec.json.encode(planned())
    for result in first:
        assert "mine" not in result.cpus
        result.cpus["mine"] = ""
        for span in result.spans.values():
            span.clear()
    assert msgspec.json.encode(planned()) == expected


def test_a_wrong_namespace_and_yaml_as_text_are_named():
    with pytest.raises(api.InputError, match="not a name such as team-a"):
        api.plan([pod("a", 1)], namespace="Team A", machine=MACHINE, nodes=1)
    with pytest.raises(api.InputError, match="is text, not a path"):
        api.plan("kind: Pod\nmetadata: {name: a}", machine=MACHINE, nodes=1)


def test_pin_gives_a_daemon_set_its_pod_and_names_what_it_leaves_out():
    (result,) = api.pin(workload("dpdk", 1, 2, "DaemonSet", later=1), machine=MACHINE)
    assert (result.pod, len(result.cpus)) == ("default/dpdk", 1)
    assert "judged without the field spec.later" in result.assumptions[-1]
