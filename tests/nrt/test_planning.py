"""Each producer's object, through `plan` and `explain`."""

import json

import pytest
import yaml

from tests.nrt import samples
from tests.nrt.samples import container, encoded, manifest, ours, pod


@pytest.fixture
def ask(corefit):
    def ask(command, report, *pods):
        allocatable = {"cpu": 99, "memory": "99Gi", "pods": 9, "example.com/nic": 9}
        metadata, status = {"name": report["metadata"]["name"]}, {"allocatable": allocatable}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        items = encoded({"kind": "List", "items": [node, report, *pods]})
        return json.loads(corefit(command, "-f", "-", "-o", "json", stdin=items).stdout)["results"]

    return ask


@pytest.mark.parametrize(
    ("report", "cpus", "certainty"),
    [
        (ours(pod("db", 2)), {"c0": "2,10"}, "exact"),
        (samples.nri_plugins(), {"c0": "1-2"}, "estimated"),
        (samples.koordinator(), {"c0": "2,6"}, "estimated"),
        (samples.nri_plugins(shared="8"), {}, "estimated"),
        (samples.nfd(), {}, "estimated"),
        (samples.exporter({"cpu": (8, 7, 2)}), {}, "estimated"),
    ],
)
def test_only_real_cpus_are_shown(ask, report, cpus, certainty):
    (result,) = ask("plan", report, manifest("new", 2))
    assert (result["node"], result["cpus"], result["certainty"]) == ("worker", cpus, certainty)
    assert ask("explain", report, manifest("new", 2))[0]["feasible"] == ["worker"]


def test_counts_filter_and_are_used_up(ask):
    nic = container("c", 4, **{"example.com/nic": 1})
    results = ask("plan", samples.nfd(), manifest("nic", nic), manifest("a", 4), manifest("b", 4))
    assert [result["node"] for result in results] == [None, "worker", None]
    assert "single-numa-node" in results[0]["message"]


def test_a_running_pod_is_not_counted_twice(ask):
    running = manifest("running", 4, node="worker")
    assert ask("plan", samples.nfd(), running, manifest("new", 6))[0]["node"] == "worker"


def test_pods_that_the_input_leaves_out_keep_their_cpus(ask):
    later = manifest("later", 2, node="worker")
    assert ask("plan", ours(pod("db", 2)), later, manifest("new", 2))[0]["cpus"] == {"c0": "3,11"}


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("nfd-example", 15),
        ("rte-two-workers", 40),
        ("rte-v1alpha2", 2),
        ("topology-aware-88cpu", 87),
    ],
)
def test_published_samples(ask, shared, name, most):
    loaded = yaml.safe_load((shared / f"objects/nrt-{name}.yaml").read_text())
    report = loaded.get("items", [loaded])[0]
    pods = manifest("too-large", most + 1), manifest("largest", most)
    assert [bool(each["node"]) for each in ask("plan", report, *pods)] == [False, True]
    assert [bool(each["feasible"]) for each in ask("explain", report, *pods)] == [False, True]


def lease(name, renewed, agent):
    labels = {"app.kubernetes.io/name": "corefit-agent"} if agent else {}
    spec = {"holderIdentity": "worker", "leaseDurationSeconds": 40}
    spec["renewTime"] = f"2026-01-01T00:00:{renewed:02}.000000Z"
    metadata = {"name": name, "labels": labels}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata,
        "spec": spec,
    }


@pytest.mark.parametrize(
    ("leases", "alive"),
    [
        ([], True),
        ([lease("agent", 11, True), lease("kubelet", 50, False)], True),
        ([lease("agent", 10, True), lease("kubelet", 50, False)], False),
        ([lease("kubelet", 50, False)], False),
    ],
)
def test_a_report_is_in_doubt_if_the_inputs_leases_show_no_agent_alive(ask, leases, alive):
    needy = manifest("needy", 2)
    needy["metadata"]["annotations"] = {"corefit.dev/require": "l3"}
    needy, easy = ask("plan", ours(), needy, manifest("easy", 2), *leases)
    assert (bool(needy["node"]), easy["certainty"]) == (alive, "exact" if alive else "estimated")
