"""A seeded share of the kubelet's recordings. `python -m tests.nrt.test_recorded` runs all."""

import random
from dataclasses import replace

import msgspec
import pytest

from corefit.nrt.read import ledger_of
from corefit.nrt.write import document
from corefit.planner.pin import OneNode
from tests.allocator.kubelet import recorded

# Reasons are left out: short of two sizes of huge page, the kubelet names either.
KEYS = ("admitted", "cpus", "memoryNodes", "shared")


def started():
    return [case for case in recorded.cases() if not case.recorded.get("refused")]


def replay(case):
    """Before each step, the ledger is exchanged for what its report reads back as."""
    node, unbroken, pods = OneNode(case.start()), OneNode(case.start()), {}
    for step in case.steps:
        running = [pod for key, pod in pods.items() if key in node.kubelet.pods]
        report = msgspec.json.encode(document("worker", node.ledger, running))
        node.kubelet.ledger = ledger_of(report, running, complete=False)
        # A report tells how the kubelet's draws of devices fell, so the other draws are forgotten.
        settled = unbroken.ledger.room._replace(history=None)
        unbroken.kubelet.ledger = replace(unbroken.ledger, room=settled)
        assert (node.ledger.room, node.ledger.holders) == (
            unbroken.ledger.room,
            unbroken.ledger.holders,
        )
        pods[step.pod.key] = step.pod
        results = node.play([step.event])
        assert results == unbroken.play([step.event]), case.name
        for result in msgspec.to_builtins(results):
            expected = {key: step.expect[key] for key in KEYS if key in step.expect}
            assert {key: result[key] for key in expected} == expected, case.name
    return len(pods)


@pytest.mark.parametrize("seed", range(4))
def test_stopping_at_any_step_changes_no_answer(seed):
    for case in random.Random(seed).sample(started(), 15):
        replay(case)


if __name__ == "__main__":
    print(f"{len(started())} cases and {sum(map(replay, started()))} pods agree")
