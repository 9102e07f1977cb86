"""The check, on what a real kubelet did, when several steps fall between two readings."""

import dataclasses
import random
from pathlib import Path

import pytest

from corefit.agent.observe.predictions import explains
from corefit.allocator.offer import Offer
from corefit.hardware import cpuset
from lab.kubelet_oracle import cases

RECORDINGS = Path(__file__).parents[2] / "allocator/kubelet/recordings/mixed.jsonl.xz"


def readings(case, rng):
    """A ledger, a later one, and the pods admitted between them."""
    before = ledger = case.start()
    admitted = {}
    for pod, expect in case.steps:
        # A pod that comes and goes between two readings is never seen.
        if admitted and (rng.random() < 0.2 or pod.uid in admitted):
            yield before, ledger, admitted
            before, admitted = ledger, {}
        if expect is None:
            ledger = ledger.release(pod.uid)
        elif expect["admitted"] and expect["cpus"]:
            offer = ledger.offer(pod.spec.demand)
            given = {g.container: cpuset.show(g.cpus) for g in offer.grants if g.cpus}
            assert given == expect["cpus"]
            ledger, admitted = ledger.commit(pod.uid, offer), admitted | {pod.uid: pod}


@pytest.fixture(scope="module")
def windows():
    rng = random.Random(1)
    plain = [case for case in cases.read(RECORDINGS) if not case.settings.static_memory]
    return [window for case in plain[:12] for window in readings(case, rng)]


def test_some_order_explains_what_the_kubelet_did(windows):
    assert max(len(admitted) for _, _, admitted in windows) >= 5
    assert {explains(*window) for window in windows} == {True}


def test_no_order_explains_a_cpu_that_it_did_not_give(windows):
    verdicts = []
    for before, after, admitted in windows:
        if len(admitted) == 1 and before.held.keys() <= after.held.keys() and after.free:
            (uid,) = admitted
            *others, last = after.held[uid]
            moved = last._replace(cpus=last.cpus & last.cpus - 1 | after.free & -after.free)
            wrong = before.commit(uid, Offer(before.room, (*others, moved)))
            verdicts.append(explains(before, wrong, admitted))
    assert set(verdicts) == {False}


def test_an_unknown_pod_may_have_come_at_any_point(windows):
    for before, after, admitted in windows:
        assert explains(before, after, dict(list(admitted.items())[1:]))


def test_too_many_orders_are_no_verdict(windows):
    before, after, admitted = next(w for w in windows if len(w[2]) == 1)
    (uid,) = admitted
    idle = {f"gone-{n}": (after.held[uid][0]._replace(cpus=1 << 500 + n),) for n in range(12)}
    crowded = dataclasses.replace(before, held={**before.held, **idle})
    wrong = dataclasses.replace(after, held={**after.held, uid: idle["gone-0"] * 2})
    assert explains(crowded, wrong, admitted) is None
