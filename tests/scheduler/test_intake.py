import pytest

from corefit.objects.workloads import Workload, workload_key
from corefit.scheduler import attempts
from corefit.scheduler.statuses import status_patch
from tests.scheduler.objects import node, pod, report, requiring
from tests.scheduler.simulation import Simulation


@pytest.mark.parametrize(
    "other",
    [
        pod("p", schedulerName="default-scheduler"),
        pod("p", schedulingGates=[{"name": "wait"}]),
        pod("p", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
    ],
)
def test_pods_that_are_not_for_us_to_place_are_left_alone(other):
    sim = Simulation(node("a"), other)
    assert (sim.run(), sim.attempts()) == ({}, 0)


def test_a_pod_is_placed_once_its_gates_are_removed():
    sim = Simulation(node("a"), pod("p", schedulingGates=[{"name": "wait"}]))
    sim.update("p", spec={"schedulingGates": []})
    assert sim.run() == {"p": "a"}


def test_every_bound_pod_counts_until_it_finishes():
    sim = Simulation(node("a"), pod("theirs", 4, nodeName="a", schedulerName="other"), pod("p"))
    assert sim.run() == {}
    sim.update("theirs", status={"phase": "Failed"})
    assert sim.run(after=2) == {"p": "a"}


def test_a_pod_counts_from_its_decision_whatever_stale_news_of_it_comes():
    sim = Simulation(node("a", 1), pod("first"), pod("second"))
    assert sim.run(confirm=False) == {"first": "a"}
    sim.update("first", metadata={"labels": {"changed": "yes"}})
    assert sim.run(after=20) == {}


def test_a_failed_bind_frees_the_room_and_backs_the_pod_off():
    sim = Simulation(node("a", 1), pod("first"))
    sim.run(confirm=False)
    attempts.fail(sim.state, sim.queued("first"), "refused", sim.now)
    assert sim.queued("first").judged.reason == "SchedulerError"
    assert sim.metric("scheduler_pending_pods", queue="backoff") == 1
    assert sim.run(after=0.5) == {}
    assert sim.run(after=1) == {"first": "a"}


def test_a_failed_bind_leaves_a_later_pod_of_the_same_name_alone():
    sim = Simulation(node("a", 1), pod("p"))
    sim.run(confirm=False)
    old = sim.queued("p")
    sim.delete("p")
    sim.put(pod("p"), pod("next"))
    assert sim.run(confirm=False) == {"p": "a"}
    attempts.fail(sim.state, old, "refused", sim.now)
    assert sim.run(after=20) == {}


@pytest.mark.parametrize(("leading", "late"), [(True, 1), (False, 0)])
def test_a_bind_that_is_not_ours_moves_the_pod_and_is_counted_by_a_leader(leading, late):
    sim = Simulation(node("a", 1), node("b", 1), pod("p"))
    sim.intake.sole_binder = leading
    assert sim.run(confirm=False) == {"p": "a"}
    sim.update("p", spec={"nodeName": "b"})
    sim.put(pod("next"))
    assert sim.run() == {"next": "a"}
    assert sim.metric("corefit_late_binds_total") == late


def test_a_status_is_written_only_while_it_differs():
    sim = Simulation(pod("p"))
    sim.run()
    queued = sim.queued("p")
    assert list(sim.state.unshown) == [queued]
    patch = status_patch(queued)
    assert patch["metadata"] == {"resourceVersion": queued.version}
    sim.update("p", status={"conditions": patch["status"]["conditions"]})
    sim.state.forget_conditions()
    sim.run()
    assert (sim.attempts(), sim.state.unshown) == (2, {})


def test_a_pod_that_cannot_be_read_is_told_why_and_stops_no_other():
    sim = Simulation(node("a"), pod("bad", metadata=requiring("L3")), pod("good"))
    assert sim.run() == {"good": "a"}
    assert "'L3' is not one of l3, numa, socket" in sim.why("bad")
    sim.update("bad", metadata={"annotations": {}})
    assert sim.run() == {"bad": "a"}


def test_a_node_is_closed_while_a_pod_on_it_cannot_be_counted():
    sim = Simulation(node("a"), pod("bad", "lots", nodeName="a"), pod("p"))
    assert sim.run() == {}
    assert "a pod that corefit cannot read" in sim.why("p")
    sim.delete("bad")
    assert sim.run(after=2) == {"p": "a"}


def test_an_unreadable_node_is_absent_and_an_unreadable_report_is_none():
    broken = report("b")
    for attribute in broken["attributes"]:
        if attribute["name"] == "corefit.dev/ledger":
            attribute["value"] = "{"
    sim = Simulation(node("a"), node("b"), broken, pod("p", pinned=True))
    sim.update("a", "Node", status={"allocatable": {"cpu": "lots"}})
    assert sim.run() == {"p": "b"}
    assert sim.binds["p"].bind.certainty == "unknown"


def test_a_deleted_workload_is_forgotten():
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pod("template")}
    metadata = {"name": "web", "namespace": "default"}
    sim = Simulation({"kind": "ReplicaSet", "metadata": metadata, "spec": spec})
    engine, key = sim.state.engine, workload_key("ReplicaSet", "default", "web")
    assert engine.get(Workload, key)
    sim.delete("web", "ReplicaSet")
    assert not engine.get(Workload, key)


def test_each_profile_judges_its_own_pods_in_one_cluster():
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    profiles = [{"schedulerName": "corefit"}, {"schedulerName": "tight", "pluginConfig": [packing]}]
    sim = Simulation(node("a", 3), node("b", 3), pod("first"), profiles=profiles)
    sim.put(pod("packed", schedulerName="tight"), pod("spread"))
    sim.put(pod("wide", 2, schedulerName="tight"))
    assert sim.run() == {"first": "a", "packed": "a", "spread": "b", "wide": "b"}
