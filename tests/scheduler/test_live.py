"""The whole scheduler, against a real API server."""

import json
import re

import pytest

from corefit.scheduler.attempts import MISALIGNED
from tests.cluster import until
from tests.scheduler.conftest import ROOT
from tests.scheduler.live import QUICK, bound, condition, create, events, node_of, told
from tests.scheduler.objects import (
    WIDGET,
    agent_lease,
    node,
    pod,
    rejection,
    replica_of,
    report,
    requiring,
)

pytestmark = pytest.mark.cluster

URGENT = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}


def test_a_pod_is_told_why_it_waits_and_is_bound_when_a_node_comes(cluster, start):
    start(**QUICK).ready()
    create(cluster, pod("bad", metadata=requiring("L3")), pod("p"))
    assert told(cluster, "p", "no nodes available")["reason"] == "Unschedulable"
    cluster.create(node("a"))
    assert bound(cluster, "p") == "a"
    told(cluster, "bad", "is not one of l3")
    assert condition(cluster, "p")["status"] == "True"
    until(lambda: len(events(cluster, "p")) == 2)
    assert {r: (e["type"], e["action"], e["note"]) for r, e in events(cluster, "p").items()} == {
        "FailedScheduling": ("Warning", "Scheduling", "no nodes available to schedule pods"),
        "Scheduled": ("Normal", "Binding", "Successfully assigned default/p to a"),
    }


def test_a_replica_too_wide_for_any_numa_node_stays_pending(cluster, crd, start):
    for name in "ab":
        create(cluster, node(name, 15), report(name, topology_policy="single-numa-node"))
    cluster.create(pod("wide-0", 10, pinned=True, metadata=replica_of("wide")))
    scheduler = start()
    said = told(cluster, "wide-0", MISALIGNED)["message"]
    assert "2 node(s) could not align the pod under topology policy single-numa-node" in said
    assert "needs 10 CPUs on 1 NUMA node" in said
    assert scheduler.metric("corefit_misaligned_pods") == 1
    assert [each["spec"].get("nodeName") for each in cluster.list("Pod")] == [None]


def test_the_crd_may_come_later_and_cpus_travel_with_the_bind(cluster, crd, start):
    cluster.delete(crd["kind"], crd["metadata"]["name"])
    until(lambda: not cluster.get(crd["kind"], crd["metadata"]["name"]))
    create(cluster, node("a", 15), agent_lease("a", 600))
    names = [f"p{n}" for n in range(3)]
    create(cluster, *(pod(name, 4, pinned=True, metadata=requiring("l3")) for name in names))
    start(**QUICK)
    told(cluster, "p2", "no exactly known topology")
    cluster.apply(crd)
    cluster.create(report("a", policy="cachefit"))
    assert [bound(cluster, name) for name in names] == ["a"] * 3
    notes = [each["metadata"]["annotations"]["corefit.dev/cpus"] for each in cluster.list("Pod")]
    assert sorted(json.loads(note)["app"] for note in notes) == ["12-15", "4-7", "8-11"]


def test_room_made_for_a_pod_is_kept_for_it(cluster, start):
    create(cluster, URGENT, node("a"), pod("v1", 2, nodeName="a"), pod("v2", 2, nodeName="a"))
    cluster.create(pod("db", 4, priorityClassName="urgent"))
    start(**QUICK)
    for victim in ("v1", "v2"):
        event = until(lambda v=victim: events(cluster, v).get("Preempted"), timeout=90)
        assert event["related"]["name"] == "db"
        assert condition(cluster, victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
        assert cluster.get("Pod", victim)["metadata"]["deletionTimestamp"]
    until(lambda: cluster.get("Pod", "db")["status"].get("nominatedNodeName") == "a")
    cluster.delete("Pod", "v1")
    cluster.create(pod("small"))
    told(cluster, "small", "Insufficient cpu")
    cluster.delete("Pod", "v2")
    assert (bound(cluster, "db"), node_of(cluster, "small")) == ("a", None)


def test_an_extender_binds_the_pods_that_it_manages_and_its_failure_is_undone(cluster, hook, start):
    server = hook(bind={"Error": "not today"})
    create(cluster, node("a", 2), pod("managed", limits={WIDGET: "1"}), pod("plain"))
    start(extenders=[server.entry(managedResources=[{"name": WIDGET}])], **QUICK)
    assert told(cluster, "managed", "not today")["reason"] == "SchedulerError"
    assert bound(cluster, "plain") == "a"

    def bind_and_lose_the_answer(asked):
        binding = {"metadata": {"name": asked["PodName"]}, "target": {"name": asked["Node"]}}
        cluster.request("POST", "/api/v1/namespaces/default/pods/managed/binding", binding)
        return 500

    server.answers["bind"] = bind_and_lose_the_answer
    assert bound(cluster, "managed") == "a"
    cluster.create(pod("third"))
    told(cluster, "third", "Insufficient cpu")
    assert {asked["PodName"] for _, asked in server.asked} == {"managed"}


def test_every_metric_in_the_manual_moves(cluster, crd, hook, start):
    create(cluster, URGENT, node("a", 15), report("a", topology_policy="single-numa-node"))
    broken = hook(filter=500).entry(managedResources=[{"name": WIDGET}])
    scheduler = start(extenders=[broken]).ready()
    create(cluster, *(pod(f"p{n}", 2, pinned=True) for n in range(3)))
    create(cluster, pod("wide", 9, pinned=True), pod("erring", limits={WIDGET: "1"}))
    told(cluster, "wide", MISALIGNED)
    told(cluster, "erring", "status 500")
    assert scheduler.metric("corefit_misaligned_pods") == 1
    for queue in ("backoff", "unschedulable"):
        assert scheduler.metric("scheduler_pending_pods", queue=queue) == 1

    binding = {"metadata": {"name": "wide"}, "target": {"name": "elsewhere"}}
    cluster.request("POST", "/api/v1/namespaces/default/pods/wide/binding", binding)
    bound(cluster, "p0")
    cluster.patch("Pod", "p0", {"status": rejection()}, subresource="status")
    until(lambda: scheduler.metric("corefit_kubelet_rejections_total"))
    cluster.create(pod("again", 2, pinned=True))
    told(cluster, "again", "had rejected a pod like this one with TopologyAffinityError")
    cluster.create(node("b", 0))
    create(cluster, pod("huge", 99), pod("db", 15, priorityClassName="urgent"))
    until(lambda: events(cluster, "p1").get("Preempted"))
    for name in ("kept-1", "kept-2"):
        cluster.create(pod(name, 99))
        told(cluster, name, "Insufficient cpu")

    # A namespace that is being deleted takes no more events.
    doomed = {"kind": "Namespace", "metadata": {"generateName": "doomed-"}}
    doomed = cluster.create(doomed)["metadata"]["name"]
    gated = pod("last", 99, metadata={"namespace": doomed}, schedulingGates=[{"name": "wait"}])
    cluster.create(gated)
    cluster.delete("Namespace", doomed)
    until(lambda: "Terminating" in str(cluster.get("Namespace", doomed)))
    cluster.patch("Pod", "last", {"spec": {"schedulingGates": None}}, doomed)
    until(lambda: scheduler.metric("corefit_dropped_events_total"))

    manual = (ROOT / "docs/metrics.md").read_text().split("## Agent")[0]
    moved = {each.name.removesuffix("_sum") for each in scheduler.samples() if each.value}
    listed = set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE))
    # The first of these moved above, and the tests of resource claims move the second.
    assert listed - moved <= {"corefit_misaligned_pods", "corefit_devices_held_twice"}
    ours = {name for name in moved if not re.search("^process_|_(bucket|count|created)$", name)}
    assert ours <= listed
    for name, results in {
        "scheduler_schedule_attempts_total": ("scheduled", "unschedulable", "error"),
        "corefit_shape_cache_reads_total": ("hit", "miss"),
        "corefit_shape_cache_writes_total": ("kept", "discarded"),
    }.items():
        assert [each for each in results if not scheduler.metric(name, result=each)] == []
    assert scheduler.metric("corefit_pinned_containers_total", numa="1") == 3
