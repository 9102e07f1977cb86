"""Two replicas, and what can go wrong around them."""

import json
import random
import re
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from corefit.allocator.offer import Offer
from corefit.nrt.schema import KIND
from corefit.nrt.write import document
from corefit.objects.pod import read_pod
from tests.cluster import until
from tests.scheduler.live import QUICK, SHORT_LEASE, bound, create, node_of, told
from tests.scheduler.objects import ledger, near, node, pod, report

pytestmark = pytest.mark.cluster

CPUS = 15
NODES = [f"n{n}" for n in range(12)]


def leader_of(replicas):
    return until(lambda: next((each for each in replicas if each.leading()), None), timeout=90)


def test_a_standby_binds_nothing_until_the_leader_hands_over(cluster, start):
    cluster.create(node("a"))
    election = {"leaseDuration": "1h", "renewDeadline": "1m", "retryPeriod": "500ms"}
    first = leader_of([start(leaderElection=election)])
    second = start(leaderElection=election).ready()
    cluster.create(pod("p"))
    bound(cluster, "p")
    assert second.metric("scheduler_schedule_attempts_total") == 0
    first.process.terminate()
    assert first.process.wait(60) == 0
    cluster.create(pod("q"))
    assert bound(cluster, "q") == "a"
    assert second.metric("corefit_late_binds_total") == 0


def test_a_paused_leaders_bind_that_lands_late_is_counted(cluster, start):
    cluster.create(node("a"))
    replicas = [start(proxied=True, leaderElection=SHORT_LEASE) for _ in range(2)]
    old = leader_of([each.ready() for each in replicas])
    [new] = set(replicas) - {old}
    cluster.create(pod("warm"))
    until(lambda: old.metric("scheduler_schedule_attempts_total"))  # so a connection is open
    old.proxy.flowing.clear()
    cluster.create(pod("p"))
    until(lambda: old.metric("scheduler_scheduling_algorithm_duration_seconds_count") == 2)
    old.pause()
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    told(cluster, "p", "unschedulable")
    old.proxy.flowing.set()
    assert bound(cluster, "p") == "a"
    until(lambda: new.metric("corefit_late_binds_total") == 1)

    new.kill()
    old.resume()
    cluster.patch("Node", "a", {"spec": {"unschedulable": False}})
    create(cluster, pod("too-wide", 3), pod("fits", 2))
    assert (bound(cluster, "fits"), node_of(cluster, "too-wide")) == ("a", None)


class Churn:
    """Makes and deletes pinned pods, and plays each node's agent, a little behind."""

    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.made, self.broken, self.ever_bound = 0, [], set()
        self.ledgers = dict.fromkeys(NODES, ledger(policy="cachefit"))
        for name in NODES:
            create(cluster, node(name, CPUS), report(name, policy="cachefit"))

    def step(self):
        pods = self.look()
        for victim in self.random.sample(pods, max(0, len(pods) - 45)):
            self.cluster.delete("Pod", victim.name)
        for name in self.random.sample(NODES, 3):
            self._report(name, [each for each in pods if each.node == name])
        for _ in range(15):
            self.made += 1
            size, app = self.random.choice((1, 2, 3, 4, 6)), self.random.choice(("x", "y", "", ""))
            apart = {"affinity": near(app, "podAntiAffinity")} if app else {}
            labels = {"labels": {"app": app}}
            self.cluster.create(pod(f"p{self.made}", size, pinned=True, metadata=labels, **apart))

    def look(self):
        """The pods. Notes the pods of each node on which a rule is broken."""
        pods = [read_pod(json.dumps(each).encode()) for each in self.cluster.list("Pod")]
        self.ever_bound |= {each.key for each in pods if each.node}
        for name in NODES:
            if not lawful(here := [each for each in pods if each.node == name]):
                self.broken.append(here)
        return pods

    def neglected(self):
        """The pending pods that would fit."""
        pods = self.look()
        loads = [[each for each in pods if each.node == name] for name in NODES]
        return [p.name for p in pods if not p.node and any(lawful([*on, p]) for on in loads)]

    def _report(self, name, pods):
        books = self.ledgers[name]
        for key in books.held.keys() - {each.key for each in pods}:
            books = books.release(key)
        for each in (each for each in pods if each.key not in books.held):
            if isinstance(offer := books.offer(each.spec.demand), Offer):
                books = books.commit(each.key, offer)
        self.ledgers[name] = books
        self.cluster.patch(KIND, name, document(name, books, pods))


def lawful(pods):
    apps = Counter(each.labels["app"] for each in pods)
    used = sum(each.spec.requests["cpu"] for each in pods)
    return used <= 1000 * CPUS and apps["x"] <= 1 and apps["y"] <= 1


def test_pinned_pods_churn_through_every_fault(cluster, crd, start):
    churn, everyone = Churn(cluster, seed=1), []

    def another():
        everyone.append(start(proxied=True, leaderElection=SHORT_LEASE, **QUICK))
        return everyone[-1]

    @contextmanager
    def binds_in_flight():
        """Gives the leader, whose requests are held up until the block ends."""
        leader = leader_of(replicas)
        leader.proxy.flowing.clear()
        churn.step()
        yield leader
        leader.proxy.flowing.set()

    def kill_the_leader():
        with binds_in_flight() as leader:
            leader.kill()
        replicas.remove(leader)
        replicas.append(another())

    def pause_the_leader():
        with binds_in_flight() as leader:
            leader.pause()
        churn.step()
        leader_of([each for each in replicas if each is not leader])
        churn.step()
        leader.resume()

    def restart_the_api_server():
        with binds_in_flight():
            cluster.stop_api_server()
        cluster.start_api_server()

    def compact_behind_the_watches():
        for each in replicas:
            each.proxy.flowing.clear()
            each.proxy.drop()
        churn.step()
        cluster.compact()
        cluster.restart_api_server()  # whose cache would still have the history
        for each in replicas:
            each.proxy.flowing.set()

    def drop_connections():
        for _ in range(4):
            with binds_in_flight():
                for each in replicas:
                    each.proxy.drop()
            time.sleep(churn.random.random())

    replicas = [another(), another()]
    faults = [
        kill_the_leader,
        pause_the_leader,
        restart_the_api_server,
        compact_behind_the_watches,
        drop_connections,
    ]
    churn.random.shuffle(faults)
    for fault in faults:
        for each in replicas:
            each.ready()
        churn.step()
        fault()
        churn.step()
        until(lambda: time.sleep(0.5) or not churn.neglected(), timeout=120)

    late = {key for each in everyone for key in re.findall(r"late bind: (\S+)", each.log)}
    assert [on for on in churn.broken if not lawful([p for p in on if p.key not in late])] == []
    assert len(churn.ever_bound) > churn.made / 2
    assert any("listing again" in each.log for each in everyone)
