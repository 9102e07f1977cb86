"""`corefit pin`, on the files that a user would copy from a node."""

import json

import pytest

from lab.kubelet_oracle import machine as machines
from tests.allocator.kubelet import recorded

MACHINE = "package:2 numa:1 l3:2 core:2 pu:2"

# For each configuration or checkpoint with which the kubelet did not start, what we must say.
CAUSES = {
    "no-reservation": "static needs reserved CPUs",
    "zero-reservation": "static needs reserved CPUs",
    "reserved-cpu-missing": "includes 12, but the online CPUs are 0-11",
    "reserved-cpu-offline": "includes 5",
    "reserved-cpus-malformed": "'3-1' is not a CPU list",
    "reserved-more-than-machine": "13 CPUs, but the machine has 12",
    "unknown-cpu-policy": "cpuManagerPolicy: 'Static'",
    "options-with-policy-none": "needs cpuManagerPolicy: static",
    "unknown-option": "no policy option pack-tightly",
    "option-not-boolean": "not 'yes'",
    "align-by-socket-without-gate": "gate CPUManagerPolicyAlphaOptions",
    "across-cores-without-gate": "gate CPUManagerPolicyAlphaOptions",
    "alpha-option-false-without-gate": "gate CPUManagerPolicyAlphaOptions",
    "distribute-cpus-across-numa-beta-gate-off": "gate CPUManagerPolicyBetaOptions",
    "strict-cpu-reservation-beta-gate-off": "gate CPUManagerPolicyBetaOptions",
    "prefer-align-cpus-by-uncorecache-beta-gate-off": "gate CPUManagerPolicyBetaOptions",
    "across-cores-with-full-pcpus": "full-pcpus-only and distribute-cpus-across-cores",
    "across-cores-with-across-numa": "across-numa and distribute-cpus-across-cores",
    "across-cores-with-uncore": "uncorecache and distribute-cpus-across-cores",
    "across-numa-with-uncore": "uncorecache and distribute-cpus-across-numa",
    "align-by-socket-with-single-numa-node": "with topology policy single-numa-node",
    "align-by-socket-more-sockets-than-numa-nodes": "more sockets than NUMA nodes",
    "unknown-topology-policy": "topologyManagerPolicy: 'strict'",
    "unknown-topology-scope": "topologyManagerScope: 'node'",
    "unknown-topology-option": "no policy option prefer-far",
    "max-numa-nodes-below-eight": "8 or more, not '4'",
    "more-than-eight-numa-nodes": "raise max-allowable-numa-nodes",
    "unknown-memory-policy": "memoryManagerPolicy: 'static'",
    "memory-static-without-reserved-memory": "which is 100Mi",
    "reserved-memory-sum-mismatch": "which is 1124Mi",
    "reserved-memory-missing-node": "no NUMA node 2",
    "reserved-memory-node-twice": "only once",
    "start-edited": "cpu_manager_state: the checksum does not match",
    "start-truncated": "truncated",
    "start-zero-bytes": "truncated",
    "start-other-policy": "written under policy 'none'",
    "start-static-to-none": "written under policy 'static'",
    "start-reserved-is-held": "reserved CPUs 0,6 are not all in the default set 0-5,7-11",
    "start-held-is-shared": "gone/app holds CPUs 2,8, which overlap",
    "start-cpus-lost": "differ in 12-13",
    "start-cpus-gained": "differ in 10-11 (if strict-cpu-reservation keeps those out",
    "start-strict-turned-on": "reserved CPUs 0,6 must not be in the default set",
    "start-strict-turned-off": "reserved CPUs 0,6 are not all in the default set",
    "start-strict-full": "the default set is empty",
    "start-memory-edited": "memory_manager_state: the checksum does not match",
    "start-memory-turned-off": "written under policy 'Static'",
    "start-memory-reservation-moved": "NUMA node 0 had 50465865728 bytes",
    "start-memory-node-lost": "has NUMA nodes [0, 1, 2, 3, 7]",
    "start-memory-books-off": "differ by 1073741824 bytes",
    "start-spaces-in-cpu-list": "no spaces",
    "start-unknown-reservation": "kubeReserved: 'hugepages-2Mi'",
    "start-reserved-memory-exceeds-machine": "the machine has 32768Mi",
    "start-unquoted-number": "in quotes",
    "start-unquoted-option": "in quotes",
    "start-unquoted-cpu": "in quotes",
    "start-negative-max-pods": "maxPods",
    "start-negative-pods-per-core": "podsPerCore",
    "start-eviction-over-all": "memory.available: 101%",
    "start-reserved-cpus-with-cgroup": "kubeReservedCgroup",
}


def pod(name, cpus, **metadata):
    limits = {"cpu": str(cpus), "memory": "1Gi"}
    spec = {"containers": [{"name": "app", "resources": {"limits": limits}}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}


@pytest.fixture
def pin(corefit):
    def run(*args, objects=()):
        return corefit("pin", "-f", "-", *args, stdin="\n".join(map(json.dumps, objects)))

    return run


@pytest.fixture(scope="module")
def node_of(tmp_path_factory):
    """The flags that describe a recorded node, with the checkpoints under `state` if it has any."""
    trees = tmp_path_factory.mktemp("machines")

    def flags(case, state):
        tree, folder = trees / case.recorded["machine"], tmp_path_factory.mktemp("kubelet")
        if not tree.exists():
            machines.write_tree(machines.of_case(case.recorded), tree)
        (folder / "config.json").write_text(json.dumps(case.recorded["kubeletConfig"]))
        for name, text in case.files(state).items():
            (folder / name).write_bytes(text)
        checkpoints = ["--state", folder] if case.files(state) else []
        return ["--machine", tree, "--kubelet-config", folder, *checkpoints]

    return flags


def results(run):
    return {result["pod"]: result for result in json.loads(run.stdout)["results"]}


@pytest.mark.parametrize(
    "case",
    [case for case in recorded.cases("refused", "start") if "refused" in case.recorded],
    ids=lambda case: case.name,
)
def test_what_stops_the_kubelet_is_bad_input_with_its_cause(pin, node_of, case):
    run = pin(*node_of(case, "startState"), objects=[pod("a", 1)])
    assert (run.exit_code, run.stdout) == (2, "")
    assert CAUSES[case.name] in run.stderr


def test_json_equals_the_kubelets_answers(pin, node_of):
    case = recorded.case("basic-memory-restricted-mismatch")
    steps = case.recorded["steps"]
    run = pin(*node_of(case, None), "-o", "json", objects=[step["add"] for step in steps])
    assert (run.exit_code, run.stderr) == (1, "")
    for result, step in zip(results(run).values(), steps, strict=True):
        assert result | step["expect"] | {"certainty": "exact"} == result


def test_a_person_sees_cpus_refusals_advice_and_assumptions(pin):
    run = pin("--machine", MACHINE, objects=[pod("db", 4), pod("web", 0.5), pod("big", 12)])
    text = " ".join(run.stdout.split())
    assert run.exit_code == 1
    assert "default/db app: CPUs 1-2,9-10 default/web shared pool" in text
    assert "needs 12 CPUs. Free CPUs by NUMA node: 2 on 0, 8 on 1. That is 2 too few" in text
    assert text.count("default/db") == 2  # once more, in the drawing's key
    assert "no kubelet configuration was given" in run.stderr


@pytest.mark.parametrize(("policy", "cpus"), [("kubelet", "1-2,9-10"), ("cachefit", "2-3,10-11")])
def test_either_policy(pin, policy, cpus):
    run = pin("--machine", MACHINE, "--policy", policy, "-o", "json", objects=[pod("db", 4)])
    assert run.exit_code == 0
    assert results(run)["default/db"]["certainty"] == "estimated"
    assert results(run)["default/db"]["cpus"] == {"app": cpus}


def test_a_deleted_or_finished_pod_frees_its_cpus(pin):
    objects = [
        {"type": "ADDED", "object": pod("a", 14)},
        {"type": "DELETED", "object": pod("a", 14)},
        {"type": "ADDED", "object": pod("b", 14)},
        {"type": "MODIFIED", "object": pod("b", 14) | {"status": {"phase": "Succeeded"}}},
        {"type": "ADDED", "object": pod("c", 14)},
    ]
    run = pin("--machine", MACHINE, "-o", "json", objects=objects)
    assert [result["cpus"] for result in results(run).values()] == [{"app": "1-7,9-15"}] * 3


def test_state_is_the_starting_point_and_its_pods_keep_their_cpus(pin, node_of):
    flags = node_of(recorded.case("start-sound"), "startState")  # UID `gone` holds 2,8
    run = pin(*flags, "-o", "json", objects=[pod("new", 2), pod("old", 2, uid="gone")])
    assert [result["cpus"]["app"] for result in results(run).values()] == ["4,10", "2,8"]


def test_a_shortage_of_memory_that_was_assumed_is_an_estimate(pin, tmp_path):
    (config := tmp_path / "config.yaml").write_text("kind: KubeletConfiguration")
    hungry = pod("hungry", 1)
    hungry["spec"]["containers"][0]["resources"]["limits"]["memory"] = "1Ti"
    flags = "--machine", MACHINE, "--kubelet-config", config, "-o", "json"
    run = pin(*flags, objects=[hungry, pod("wide", 17)])
    answers = [(each["reason"], each["certainty"]) for each in results(run).values()]
    assert answers == [("OutOfmemory", "estimated"), ("OutOfcpu", "exact")]
    assert "4 GiB a CPU" in run.stderr


def test_a_warning_is_shown(pin, node_of):
    case = recorded.case("basic-strict-reservation-empty-pool")
    run = pin(*node_of(case, None), objects=[case.recorded["steps"][0]["add"]])
    assert "warning: the shared pool is left empty" in run.stdout
