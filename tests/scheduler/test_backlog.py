from corefit.scheduler.backlog import RETRY_ANYWAY
from tests.scheduler.objects import node, pod
from tests.scheduler.simulation import Simulation


def test_pods_go_by_priority_and_then_by_arrival():
    sim = Simulation(node("a", 2), pod("first"), pod("second"), pod("urgent", priority=9))
    assert list(sim.run()) == ["urgent", "first"]
    assert sim.why("second") == "0/1 nodes are available: 1 Insufficient cpu."


def test_a_waiting_pod_is_woken_by_what_can_help_and_by_nothing_else():
    sim = Simulation(node("a", 1), pod("old", nodeName="a"), pod("new"))
    sim.run()
    sim.put({"kind": "Namespace", "metadata": {"name": "other"}})
    sim.update("a", "Node", metadata={"annotations": {"heartbeat": "1"}})
    sim.update("new", status={"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]})
    assert (sim.run(after=60), sim.attempts()) == ({}, 1)
    sim.delete("old")
    assert sim.run() == {"new": "a"}


def test_the_back_off_doubles_up_to_its_limit():
    sim = Simulation(pod("wide", 9), podInitialBackoffSeconds=2, podMaxBackoffSeconds=5)
    tried = []
    for second in range(17):
        before = sim.attempts()
        sim.put(node(f"n{second}"))
        sim.run(after=1)
        tried += [second] * (sim.attempts() - before)
    assert tried == [0, 2, 6, 11, 16]


def test_a_pod_woken_during_its_back_off_is_tried_when_that_ends():
    sim = Simulation(pod("p"))
    sim.run()
    sim.put(node("a"))
    assert sim.run(after=0.5) == {}
    assert sim.run(after=0.7) == {"p": "a"}


def test_with_no_news_every_pod_is_still_tried_after_five_minutes():
    sim = Simulation(pod("p"), pod("like-p"))
    sim.run()
    sim.run(after=RETRY_ANYWAY - 1)
    assert sim.attempts() == 2
    sim.run(after=2)
    sim.run(after=20)
    assert sim.attempts() == 4


def test_a_pod_that_is_tried_out_of_turn_keeps_its_place():
    sim = Simulation(pod("first"))
    sim.run()
    sim.put(pod("second"))
    sim.run(after=100)
    sim.run(after=RETRY_ANYWAY - 100)
    sim.put(node("a", 1))
    assert sim.run(after=20) == {"first": "a"}


def test_like_pods_are_retried_only_until_one_does_not_fit():
    sim = Simulation(*(pod(f"p{n}") for n in range(50)))
    sim.run()
    sim.put(node("a", 3))
    assert list(sim.run(after=2)) == ["p0", "p1", "p2"]
    assert sim.attempts() == 50 + 4


def test_a_standby_keeps_nothing_of_pods_that_have_gone():
    sim = Simulation()
    for n in range(100):
        sim.put(pod(f"p{n}"))
        sim.delete(f"p{n}")
    assert not sim.state.backlog.pods
    assert not sim.state.backlog._queue._heap
